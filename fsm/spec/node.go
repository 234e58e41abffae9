package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Check validates the node, independently of the cluster's state.
func (n *Node) Check() error {
	if err := CheckName("node", n.GetName()); err != nil {
		return err
	}
	if err := errors.Join(checkNoUnknownFields(n), CheckText("rack", n.Rack), checkLabels(n.Labels), n.Capacity.Check()); err != nil {
		return fmt.Errorf("node %s: %w", n.Name, err)
	}
	return nil
}

func checkLabels(labels map[string]string) error {
	if len(labels) == 0 {
		return nil
	}
	if len(labels) > MaxLabels {
		return newLimitError("labels", len(labels), MaxLabels)
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if name == "" {
			return errors.New("a label name must not be empty")
		}
		if err := errors.Join(CheckText("label", name), CheckText("label value", labels[name])); err != nil {
			return err
		}
	}
	return nil
}
