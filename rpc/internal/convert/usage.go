package convert

import (
	"maps"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// ToUsageResponse converts report to one series for each group and resource.
func ToUsageResponse(report *fsm.UsageReport) *api.GetUsageResponse {
	response := &api.GetUsageResponse{BoundariesUnixMs: report.BoundariesUnixMs, ResolutionMs: report.ResolutionMs}
	for _, name := range slices.Sorted(maps.Keys(report.Groups)) {
		buckets, amountsByResource := report.Groups[name], map[string][]float64{}
		for i, bucket := range buckets {
			for resource, amount := range bucket.All() {
				if amountsByResource[resource] == nil {
					amountsByResource[resource] = make([]float64, len(buckets))
				}
				amountsByResource[resource][i] = float64(amount.High)*(1<<64) + float64(amount.Low)
			}
		}
		group := &api.UsageGroup{Name: name}
		for _, resource := range slices.Sorted(maps.Keys(amountsByResource)) {
			group.Series = append(group.Series, &api.UsageSeries{Resource: resource, AmountMs: amountsByResource[resource]})
		}
		response.Groups = append(response.Groups, group)
	}
	return response
}
