package spec

// CapabilityFencing is the capability of a node that freezes each task with Task.Fenced set while the
// node has no lease.
const CapabilityFencing = "fencing"
