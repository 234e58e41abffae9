package auth

import (
	"slices"

	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// CheckRole returns a PermissionDenied error unless the caller's role may call method, which is a
// full gRPC method name.
func (c Caller) CheckRole(method string) error {
	if !slices.Contains(allowedRoles[method], c.Role) {
		return c.Denyf("call %s, which requires one of the roles %v", method, allowedRoles[method])
	}
	return nil
}

var (
	admins          = []identity.Role{identity.Admin}
	users           = []identity.Role{identity.Admin, identity.User}
	usersAndMasters = []identity.Role{identity.Admin, identity.User, identity.Master}
	agents          = []identity.Role{identity.Agent}
	anyRole         = []identity.Role{identity.Admin, identity.User, identity.Master, identity.Agent, identity.Server}
)

// allowedRoles lists the roles that may call each method. Handlers additionally check that the
// caller has access to the app or node in the request.
var allowedRoles = map[string][]identity.Role{
	api.Cluster_WatchLeader_FullMethodName: anyRole,
	api.Cluster_Describe_FullMethodName:    anyRole,
	api.Cluster_Status_FullMethodName:      users,
	api.Cluster_Mark_FullMethodName:        admins,
	api.Cluster_Audit_FullMethodName:       admins,

	api.Cluster_AddServer_FullMethodName:    admins,
	api.Cluster_RemoveServer_FullMethodName: admins,
	api.Cluster_StepDown_FullMethodName:     admins,
	api.Cluster_Backup_FullMethodName:       admins,

	api.Apps_Submit_FullMethodName:         users,
	api.Apps_List_FullMethodName:           users,
	api.Apps_Kill_FullMethodName:           users,
	api.Apps_Move_FullMethodName:           users,
	api.Apps_Attach_FullMethodName:         usersAndMasters,
	api.Apps_Get_FullMethodName:            usersAndMasters,
	api.Apps_ListContainers_FullMethodName: usersAndMasters,
	api.Apps_ListEnded_FullMethodName:      usersAndMasters,
	api.Apps_Wait_FullMethodName:           usersAndMasters,
	api.Apps_Why_FullMethodName:            usersAndMasters,
	api.Apps_WriteInput_FullMethodName:     usersAndMasters,
	api.Apps_Logs_FullMethodName:           usersAndMasters,

	api.Tasks_List_FullMethodName:          usersAndMasters,
	api.Tasks_GetSubmission_FullMethodName: users,

	api.Queues_List_FullMethodName:      users,
	api.Queues_GetConfig_FullMethodName: admins,
	api.Queues_Apply_FullMethodName:     admins,

	api.Nodes_List_FullMethodName:   usersAndMasters,
	api.Nodes_Get_FullMethodName:    users,
	api.Nodes_Drain_FullMethodName:  admins,
	api.Nodes_Resize_FullMethodName: admins,
	api.Nodes_Offer_FullMethodName:  admins,
	api.Nodes_Remove_FullMethodName: admins,

	api.Events_List_FullMethodName:   users,
	api.Events_Follow_FullMethodName: users,

	api.Usage_Get_FullMethodName: users,

	api.Identities_Enrol_FullMethodName:     admins,
	api.Identities_Revoke_FullMethodName:    admins,
	api.Identities_ListUsers_FullMethodName: admins,
	api.Identities_Renew_FullMethodName:     agents,

	api.Suspensions_ListPending_FullMethodName: admins,
	api.Suspensions_Confirm_FullMethodName:     admins,

	api.Authorities_StartRotation_FullMethodName:  admins,
	api.Authorities_InstallIssuer_FullMethodName:  admins,
	api.Authorities_GetRotation_FullMethodName:    admins,
	api.Authorities_FinishRotation_FullMethodName: admins,
	api.Authorities_Reissue_FullMethodName:        {identity.Admin, identity.User, identity.Agent},

	api.Agents_Join_FullMethodName:            agents,
	api.Agents_PutOutput_FullMethodName:       agents,
	api.Agents_AckInput_FullMethodName:        agents,
	api.Agents_GetFile_FullMethodName:         agents,
	api.Agents_GetMasterConfig_FullMethodName: agents,

	api.Yarn_GetToken_FullMethodName:    usersAndMasters,
	api.Yarn_GetPassword_FullMethodName: agents,
	api.Yarn_Relay_FullMethodName:       agents,

	grpc_health_v1.Health_Check_FullMethodName:                                   anyRole,
	grpc_health_v1.Health_List_FullMethodName:                                    anyRole,
	grpc_health_v1.Health_Watch_FullMethodName:                                   anyRole,
	grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName:      anyRole,
	grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: anyRole,
}
