package listener

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBindAddressIsWildcardOnlyForHostNames(t *testing.T) {
	for advertised, expected := range map[string]string{
		"192.0.2.1:7400":      "192.0.2.1:7400",
		"[fe80::1%eth0]:7400": "[fe80::1%eth0]:7400",
		"localhost:7400":      "localhost:7400",
		"m1.example:7400":     ":7400",
	} {
		assert.Equal(t, expected, ToBindAddress(advertised))
	}
}
