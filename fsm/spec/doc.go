// Package spec defines the values that users, masters and agents submit, their limits, and the
// validation that each must pass before it is written to the log. Validation never depends on the
// cluster's state. The types are generated from the .proto files in this directory.
package spec
