package nodecmd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/quantity"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func newResizeCommand() *cobra.Command {
	return withCapacityArgs(&cobra.Command{
		Use:   "resize NAME [RESOURCES]",
		Short: "Change the capacity of a running node",
		Long: `Change the capacity of a running node. An omitted resource is unchanged.

Shrinking a node kills no containers. The new capacity persists until the next
resize, or until the agent restarts with a different --resources value.`,
		Example: `  bobbin node resize node-7 cpu=8,memory=32GiB
  bobbin node resize node-7 --cpu 0 --memory 0`,
	}, func(cmd *cobra.Command, c *client.Client, args capacityArgs) error {
		request := &api.ResizeRequest{Node: args.nodeName, Amounts: map[string]int64{}}
		for _, name := range args.resourceNames {
			request.Amounts[name] = args.resources.Get(name)
		}
		response, err := c.Nodes.Resize(cmd.Context(), request)
		if err != nil {
			return err
		}
		result := struct {
			Name string           `json:"name"`
			Size output.Resources `json:"size"`
		}{args.nodeName, output.ToResources(response.Size)}
		return output.Print(cmd, result, output.Linef("%s now has %s of its own", args.nodeName, response.Size.Vector()))
	})
}

func newOfferCommand() *cobra.Command {
	var offerID string
	cmd := withCapacityArgs(&cobra.Command{
		Use:   "offer NAME [RESOURCES]",
		Short: "Offer temporary resources on a node to the requests that are pending now",
		Long: `Offer temporary resources on a node. The scheduler places the pending requests
(asks) that fit, and immediately declines the rest of the offer. Accepted resources
are returned as their containers end.`,
		Example: `  bobbin node offer node-7 cpu=4,memory=16GiB
  bobbin node offer node-7 cpu=4,memory=16GiB --id offer-1041 -o json`,
	}, func(cmd *cobra.Command, c *client.Client, args capacityArgs) error {
		response, err := c.Nodes.Offer(cmd.Context(), &api.OfferRequest{Node: args.nodeName, Resources: spec.NewResources(args.resources), Id: offerID})
		if err != nil {
			return err
		}
		result := struct {
			Name     string           `json:"name"`
			Taken    output.Resources `json:"taken"`
			Declined output.Resources `json:"declined"`
		}{args.nodeName, output.ToResources(response.Taken), output.ToResources(response.Declined)}
		return output.Print(cmd, result, output.Linef("%s took %s; it declined %s", args.nodeName, response.Taken.Vector(), response.Declined.Vector()))
	})
	cmd.Flags().StringVar(&offerID, "id", "", "a `name` that makes the offer idempotent: repeating the offer returns the same response and changes nothing")
	return cmd
}

// capacityArgs holds the parsed arguments of resize and offer.
type capacityArgs struct {
	nodeName  string
	resources resource.Vector
	// resourceNames lists the resources that were specified, because a Vector does not distinguish
	// zero from omitted.
	resourceNames []string
}

// withCapacityArgs configures cmd as a command that takes a node name and resources, and returns
// it. The resources can be positional arguments, flags, or both. It adds completion, the --output
// flag, and a RunE that connects and calls run.
func withCapacityArgs(cmd *cobra.Command, run func(*cobra.Command, *client.Client, capacityArgs) error) *cobra.Command {
	flags := cmd.Flags()
	resourcesFlag := flags.StringSlice("resources", nil, "alternative to RESOURCES: a `list` such as cpu=4,memory=8GiB,gpu=1")
	flags.String(resource.CPU, "", "CPU `cores`, such as 2 or 0.5")
	flags.String(resource.Memory, "", "memory, as a `size` with a unit")
	cmd.ValidArgsFunction = cmdutil.CompleteArgs(CompleteNodes)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmdutil.RequireNamedArgs(cmd, args)
		}
		pairs := slices.Concat(args[1:], *resourcesFlag)
		for _, name := range []string{resource.CPU, resource.Memory} {
			if flag := cmd.Flag(name); flag.Changed {
				pairs = append(pairs, name+"="+flag.Value.String())
			}
		}
		if len(pairs) == 0 {
			return fmt.Errorf("no resources specified; try `%s %s cpu=4,memory=8GiB`", cmd.CommandPath(), args[0])
		}
		resourceList := strings.Join(pairs, ",")
		resources, err := quantity.ParseVector(resource.Vector{}, resourceList)
		if err != nil {
			return err
		}
		resourceNames := output.MapSlice(strings.Split(resourceList, ","), func(pair string) string {
			name, _, _ := strings.Cut(pair, "=")
			return strings.TrimSpace(name)
		})
		return cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			return run(cmd, c, capacityArgs{args[0], resources, resourceNames})
		})(cmd, args)
	}
	return output.AddFormatFlag(cmd)
}
