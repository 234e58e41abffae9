package yarn

import (
	"cmp"

	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A method is one RPC of a YARN protocol.
type method struct {
	// apiMethod is the gRPC method whose authorization rules and limits apply.
	apiMethod string
	// notFoundClass is the exception class for a NotFound error. Empty means yarnException.
	notFoundClass ipc.Class
	handle        func(c *call, body []byte) (proto.Message, error)
}

// newHandler wraps a typed handler in a function that decodes its request, for use as
// method.handle.
func newHandler[R any, Request interface {
	*R
	proto.Message
}, Response proto.Message](handle func(*call, Request) (Response, error)) func(*call, []byte) (proto.Message, error) {
	return func(c *call, body []byte) (proto.Message, error) {
		request := Request(new(R))
		if err := ipc.Decode(body, request); err != nil {
			return nil, yarnException.Errorf("%v", err)
		}
		if err := cmp.Or(c.checkRetiredKey(findMonitoredApp(request)), c.checkExpiry(findMonitoredApp(request))); err != nil {
			return nil, err
		}
		return handle(c, request)
	}
}

// protocols maps each protocol name to its methods and the only token kind that it accepts.
var protocols = map[string]struct {
	tokenKind string
	methods   map[string]method
}{
	hadoop.ClientProtocol: {hadoop.UserTokenKind, map[string]method{
		"getNewApplication":           {api.Apps_Submit_FullMethodName, "", newHandler((*call).claimAppID)},
		"submitApplication":           {api.Apps_Submit_FullMethodName, "", newHandler((*call).submitApp)},
		"forceKillApplication":        {api.Apps_Kill_FullMethodName, appNotFound, newHandler((*call).killApp)},
		"moveApplicationAcrossQueues": {api.Apps_Move_FullMethodName, "", newHandler((*call).moveApp)},
		"getApplications":             {api.Apps_List_FullMethodName, "", newHandler((*call).listApps)},
		"getApplicationReport":        {api.Apps_Get_FullMethodName, appNotFound, newHandler((*call).getAppReport)},
		"getApplicationAttempts":      {api.Apps_Get_FullMethodName, appNotFound, newHandler((*call).listAttempts)},
		"getApplicationAttemptReport": {api.Apps_Get_FullMethodName, appNotFound, newHandler((*call).getAttemptReport)},
		"getContainers":               {api.Apps_ListContainers_FullMethodName, appNotFound, newHandler((*call).listContainers)},
		"getContainerReport":          {api.Apps_ListContainers_FullMethodName, appNotFound, newHandler((*call).getContainerReport)},
		"getClusterNodes":             {api.Nodes_List_FullMethodName, "", newHandler((*call).listNodes)},
		"getClusterMetrics":           {api.Nodes_List_FullMethodName, "", newHandler((*call).getClusterMetrics)},
		"getQueueInfo":                {api.Queues_List_FullMethodName, "", newHandler((*call).getQueueInfo)},
	}},
	hadoop.MasterProtocol: {hadoop.MasterTokenKind, map[string]method{
		"registerApplicationMaster": {api.Apps_Attach_FullMethodName, attemptNotFound, newHandler((*call).registerMaster)},
		"allocate":                  {api.Apps_Attach_FullMethodName, attemptNotFound, newHandler((*call).allocate)},
		"finishApplicationMaster":   {api.Apps_Attach_FullMethodName, attemptNotFound, newHandler((*call).finishMaster)},
	}},
	hadoop.ContainerProtocol: {hadoop.NodeTokenKind, map[string]method{
		"startContainers":      {api.Apps_Attach_FullMethodName, attemptNotFound, newHandler((*call).startContainers)},
		"stopContainers":       {api.Apps_Attach_FullMethodName, attemptNotFound, newHandler((*call).stopContainers)},
		"getContainerStatuses": {api.Apps_Attach_FullMethodName, attemptNotFound, newHandler((*call).getContainerStatuses)},
	}},
}

// unsupportedClientMethods lists the other methods of the client protocol. They fail with
// yarnException, because ipc.NoSuchMethod would make a client retry across the servers for 15
// minutes.
var unsupportedClientMethods = strings.Fields(`
	failApplicationAttempt updateApplicationPriority updateApplicationTimeouts signalToContainer getQueueUserAcls
	getDelegationToken renewDelegationToken cancelDelegationToken
	getNewReservation submitReservation updateReservation deleteReservation listReservations
	getNodeToLabels getLabelsToNodes getClusterNodeLabels getClusterNodeAttributes getAttributesToNodes getNodesToAttributes
	getResourceProfiles getResourceProfile getResourceTypeInfo`)
