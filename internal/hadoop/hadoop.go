// Package hadoop implements Hadoop's wire and file formats: the messages of the YARN protocols,
// application and container IDs, token files, container launch contexts and yarn-site.xml.
//
// The .proto files declare only the fields that Bobbin uses, under shorter names than Hadoop's.
// Only their field numbers and types must match Hadoop's definitions.
package hadoop

// Names of the YARN protocols, as they appear in MethodHeader.Protocol.
const (
	ClientProtocol    = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"
	MasterProtocol    = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"
	ContainerProtocol = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"
)

// Token kinds. A Hadoop client selects the token for a connection by its kind.
const (
	UserTokenKind      = "RM_DELEGATION_TOKEN"
	MasterTokenKind    = "YARN_AM_RM_TOKEN"
	NodeTokenKind      = "NMToken"
	ContainerTokenKind = "ContainerToken"
)

// Labels of a node that runs YARN containers.
const (
	// NodeLabel is "true" on every such node, and every YARN ask requires it.
	NodeLabel = "yarn"
	// AddressLabel is the HOST:PORT at which application masters reach the node's agent.
	AddressLabel = "yarn-address"
)
