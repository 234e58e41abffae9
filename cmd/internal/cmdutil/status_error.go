package cmdutil

// A StatusError makes the process exit with a particular status, such as that of an interactive task.
type StatusError struct {
	Status   int
	Err      error
	IsSilent bool // Err is not printed
}

func (e *StatusError) Error() string { return e.Err.Error() }
func (e *StatusError) Unwrap() error { return e.Err }
