package runcmd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// checkRequirements reports the named resources and labels of ask that no node has. A job may wait for
// a node that joins later, so that is only a warning, unless the name is an evident misspelling.
func checkRequirements(cmd *cobra.Command, c *client.Client, ask *spec.Ask, waitsForNodes bool) error {
	if waitsForNodes {
		return nil
	}
	missing, err := findMissingRequirements(cmd.Context(), c, ask)
	if err != nil {
		return err
	}
	for _, r := range missing {
		if i := slices.IndexFunc(r.knownNames, func(known string) bool { return isMisspelling(r.name, known) }); i >= 0 {
			return output.WithCode(output.CodeNotFound, fmt.Errorf("no node has the %s%s; correct it, or add --wait-for-nodes if such a node will join later",
				r.description, cmdutil.FormatSuggestion(r.knownNames[i])))
		}
	}
	for _, r := range missing {
		output.PrintNoticef(cmd, "warning: no node has the %s%s, so the job will wait until such a node joins",
			r.description, cmdutil.FormatSuggestion(cmdutil.FindSimilarName(r.name, r.knownNames)))
	}
	return nil
}

// A missingRequirement is a resource name, label key or label value that no node has.
type missingRequirement struct {
	description string
	name        string
	knownNames  []string // the alternatives to name, sorted
}

// findMissingRequirements lists only as many nodes as it takes to find every requirement of ask. A
// lost node counts, because it may return.
func findMissingRequirements(ctx context.Context, c *client.Client, ask *spec.Ask) (missing []missingRequirement, _ error) {
	resources, labels := maps.Collect(ask.Resources.Vector().Named()), maps.Clone(ask.Require)
	if len(resources)+len(labels) == 0 {
		return nil, nil
	}
	knownResources := map[string]bool{resource.CPU: true, resource.Memory: true, "gpu": true}
	knownLabels := map[string]map[string]bool{} // the values of each key
	for node, err := range c.ListNodes(ctx) {
		if err != nil {
			return nil, err
		}
		for name := range node.Capacity.Vector().Max(node.Node.Capacity.Vector()).Named() {
			knownResources[name] = true
			delete(resources, name)
		}
		for key, value := range node.Node.Labels {
			if knownLabels[key] == nil {
				knownLabels[key] = map[string]bool{}
			}
			if knownLabels[key][value] = true; labels[key] == value {
				delete(labels, key)
			}
		}
		if len(resources)+len(labels) == 0 {
			return nil, nil
		}
	}
	for _, name := range sortKeys(resources) {
		r := missingRequirement{description: fmt.Sprintf("resource %q", name), name: name}
		if !knownResources[name] {
			r.knownNames = sortKeys(knownResources)
		}
		missing = append(missing, r)
	}
	for _, key := range sortKeys(labels) {
		r := missingRequirement{fmt.Sprintf("label %q", key+"="+labels[key]), key, sortKeys(knownLabels)}
		if values := knownLabels[key]; values != nil {
			r.name, r.knownNames = labels[key], sortKeys(values)
		}
		missing = append(missing, r)
	}
	return missing, nil
}

func sortKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

// isMisspelling reports whether name is known, apart from case, with one letter added or dropped after
// the first, or two adjacent letters swapped. Distinct names often differ in other small ways, as do
// tpu, vgpu and gpu, or a10 and a10g.
func isMisspelling(name, known string) bool {
	if strings.EqualFold(name, known) {
		return true
	}
	if strings.ContainsAny(name+known, "0123456789") {
		return false
	}
	shorter, longer := strings.ToLower(name), strings.ToLower(known)
	if len(shorter) > len(longer) {
		shorter, longer = longer, shorter
	}
	for i := 1; i < len(longer) && len(longer) > 2; i++ {
		if shorter == longer[:i]+longer[i+1:] || shorter == longer[:i-1]+longer[i:i+1]+longer[i-1:i]+longer[i+1:] {
			return true
		}
	}
	return false
}
