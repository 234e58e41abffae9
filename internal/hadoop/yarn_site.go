package hadoop

import (
	"encoding/xml"
	"fmt"
	"strings"
	"time"
)

const (
	// ConfigEnv is the environment variable that names the directory of SiteFile.
	ConfigEnv = "HADOOP_CONF_DIR"
	// SiteFile is the name of YARN's configuration file.
	SiteFile = "yarn-site.xml"
	// SiteHeader starts every generated SiteFile. Bobbin overwrites only files that start with it,
	// so it must not change between releases.
	SiteHeader = xml.Header + "<!-- Written by Bobbin, which replaces it. Put settings of your own in core-site.xml. -->\n"
	// CallTimeout is the client's RPC timeout in a generated SiteFile.
	CallTimeout = 5 * time.Second
)

// FormatSiteXML returns a yarn-site.xml that lists the addresses in servers as high-availability
// ResourceManagers, so that a client fails over between them to find the leader.
func FormatSiteXML(servers []string) []byte {
	var b strings.Builder
	writeProperty := func(name, value string) {
		fmt.Fprintf(&b, "  <property><name>%s</name><value>", name)
		_ = xml.EscapeText(&b, []byte(value)) // strings.Builder never returns an error
		b.WriteString("</value></property>\n")
	}
	b.WriteString(SiteHeader + "<configuration>\n")
	writeProperty("hadoop.rpc.protection", "privacy")
	writeProperty("yarn.resourcemanager.ha.enabled", "true")
	var ids []string
	for i, address := range servers {
		id := fmt.Sprint("rm", i+1)
		ids = append(ids, id)
		// Bobbin has no ResourceManager web UI, but Spark's application master fails if
		// webapp.address is unset.
		for _, service := range []string{"address", "scheduler.address", "webapp.address"} {
			writeProperty("yarn.resourcemanager."+service+"."+id, address)
		}
	}
	writeProperty("yarn.resourcemanager.ha.rm-ids", strings.Join(ids, ","))

	// With Hadoop's default delays and timeouts, a client would take minutes to follow a failover
	// that takes milliseconds.
	writeProperty("yarn.client.failover-sleep-base-ms", "50")
	writeProperty("yarn.client.failover-sleep-max-ms", "100")
	writeProperty("yarn.client.nodemanager-connect.retry-interval-ms", "100")
	writeProperty("ipc.client.connect.timeout", "2000")
	writeProperty("ipc.client.rpc-timeout.ms", fmt.Sprint(CallTimeout.Milliseconds()))
	b.WriteString("</configuration>\n")
	return []byte(b.String())
}
