package client

// SupportsFencing reports whether the cluster accepts tasks with Fenced set, which it does once every
// server has been upgraded to cluster version 2.
func (m *Master) SupportsFencing() bool {
	return m.Inheritance != nil && m.Inheritance.FencingDelayMs != nil
}
