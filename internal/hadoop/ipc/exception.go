package ipc

import "fmt"

// A Class is the fully qualified name of a Java exception class. The client throws an exception of
// that class, and uses the class to decide whether to retry.
type Class string

// The exception classes that Hadoop's IPC layer interprets.
const (
	// Standby makes the client fail over to the next server.
	Standby Class = "org.apache.hadoop.ipc.StandbyException"
	// Retriable makes an application master retry the call on the same agent.
	Retriable     Class = "org.apache.hadoop.ipc.RetriableException"
	InvalidToken  Class = "org.apache.hadoop.security.token.SecretManager$InvalidToken"
	AccessControl Class = "org.apache.hadoop.security.AccessControlException"
	NoSuchMethod  Class = "org.apache.hadoop.ipc.RpcNoSuchMethodException"
	// Malformed reports input that violates the IPC protocol.
	Malformed Class = "org.apache.hadoop.ipc.RpcServerException"
)

// An Exception is an error that is sent to the client, which throws it.
type Exception struct {
	Class   Class
	Message string
}

func (e *Exception) Error() string { return e.Message }

// Errorf returns an *Exception of class c with a formatted message.
func (c Class) Errorf(format string, args ...any) error {
	return &Exception{c, fmt.Sprintf(format, args...)}
}

// errorCode returns Hadoop's RpcErrorCodeProto value for c. fatal is true if the connection is
// being closed.
func (c Class) errorCode(fatal bool) int32 {
	const errorApplication, errorNoSuchMethod, fatalInvalidHeader, fatalUnauthorized = 1, 2, 12, 15
	switch {
	case c == NoSuchMethod:
		return errorNoSuchMethod
	case !fatal:
		return errorApplication
	case c == Malformed:
		return fatalInvalidHeader
	}
	return fatalUnauthorized
}
