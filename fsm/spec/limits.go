package spec

import "fmt"

// The product's limits. docs/limits.md lists them for users.
const (
	// MaxAmount bounds each resource of a node or container. Together with MaxNodes, it keeps every
	// cluster-wide sum below MaxTotal, which prevents overflow.
	MaxAmount = 1 << 45
	MaxTotal  = 1 << 62

	MaxNodes             = 100_000
	MaxNamedResources    = 16
	MaxLabels            = 64
	RetainedRemovedNodes = 1000 // tombstones, besides those that an app refers to
	MaxCapabilities      = 64
	MaxContainersPerNode = 4096

	MaxQueues     = 10_000
	MaxQueueDepth = 16
	MaxRules      = 1000
	MaxWeight     = 1_000_000 * WeightUnit
	MaxDurationMs = 366 * 24 * 60 * 60 * 1000 // milliseconds

	MaxApps                  = 100_000 // apps that have not ended
	RetainedApps             = 10_000  // ended apps
	MaxAsksPerApp            = 100_000
	MaxAskBytes              = 128 << 20 // commands and placement constraints in all of an app's asks
	MaxAskTotal              = 1_000_000_000_000
	MaxGangSize              = 10_000
	MaxPlacementNames        = 1000 // in each of an ask's lists of nodes and racks
	MaxUnacknowledgedReports = 1_000_000
	MaxTags                  = 16     // per app
	MaxDependencies          = 10_000 // per app
	MaxFiles                 = 256
	MaxFileBytes             = 8 << 20   // total size of an app's files
	MaxStoredBytes           = 512 << 20 // files and master commands of all apps that have not ended
	MaxTaskBytes             = 256 << 10
	MaxUpdateBytes           = 2 << 20
	MaxCheckpointBytes       = 1 << 20
	MaxConfigBytes           = 2 << 20

	MaxPrincipals    = 1_000_000 // users and nodes that have been enrolled or revoked
	MaxGroups        = 64        // per user
	MaxUserApps      = 10_000    // active apps with dependencies, and again without; administrators are exempt
	MaxUserFileBytes = 128 << 20 // files of those apps; administrators are exempt
	MaxUserAskBytes  = 256 << 20 // one user's asks and checkpoints

	MaxTextBytes       = 256    // bytes in a name or key
	MaxMessageBytes    = 1024   // bytes in a message, and in a task's last output
	MaxIncidents       = 20     // retained per app
	MaxRequestIDBytes  = 64     // bytes
	RetainedRequestIDs = 50_000 // entries in the request deduplication cache
)

func newLimitError(subject string, actual, limit int) error {
	return fmt.Errorf("too many %s: %d, and the limit is %d", subject, actual, limit)
}
