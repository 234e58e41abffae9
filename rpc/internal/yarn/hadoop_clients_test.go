//go:build !race

package yarn_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The test cases are in testdata/Cases.java, so that they share one JVM.
func TestHadoopClients(t *testing.T) {
	c := startCluster(t)
	output := c.startScript(t, `java -XX:TieredStopAtLevel=1 -cp "$HADOOP_CONF_DIR:$SPARK_HOME/jars/*" Cases.java 2>log || { tail -n 40 log; exit 1; }`).waitForSuccess(t)
	cases := regexp.MustCompile(`(?ms)^case (.*?)\n(.*?)^end$`).FindAllStringSubmatch(output, -1)
	require.NotEmpty(t, cases)
	for _, match := range cases {
		t.Run(match[1], func(t *testing.T) { assert.Empty(t, match[2]) })
	}
	c.Restart(t)
	c.MustRun(t, "cluster", "verify")
}
