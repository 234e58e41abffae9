package identity

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"go.yaml.in/yaml/v3"
)

// A Config holds the addresses of a cluster's servers and the credential for connecting to them.
// Each user, agent and server has its own, in a file that only it can read.
type Config struct {
	Servers    []Member `yaml:"servers"`
	Credential `yaml:",inline"`
	// Issuer is set only for servers, which issue certificates to masters, users and agents.
	Issuer *Authority `yaml:"issuer,omitempty"`
	// Yarn enables YARN's protocol on a server or agent. Configurations that are issued from the
	// certificate authority's file inherit its value.
	Yarn bool `yaml:"yarn,omitempty"`
	// These apply only to an agent, and are the defaults of its --health-script flags.
	HealthScript         string        `yaml:"health_script,omitempty"`
	HealthScriptInterval time.Duration `yaml:"health_script_interval,omitempty"`
	HealthScriptTimeout  time.Duration `yaml:"health_script_timeout,omitempty"`
}

// Load reads a configuration file.
func Load(path string) (Config, error) {
	var config Config
	data, err := os.ReadFile(path)
	if err != nil {
		return config, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err = decoder.Decode(&config); err == nil || errors.Is(err, io.EOF) {
		err = config.check()
	}
	if err != nil {
		return config, fmt.Errorf("%s is not a Bobbin configuration: %w", path, err)
	}
	return config, nil
}

func (c Config) check() error {
	if len(c.Servers) == 0 {
		return errors.New("it lists no servers")
	}
	for _, server := range c.Servers {
		if _, _, err := net.SplitHostPort(server.Address); err != nil {
			return fmt.Errorf("server %q: %w", server.Name, err)
		}
	}
	_, err := c.TLSConfig()
	return err
}

// Marshal returns the configuration as YAML.
func (c Config) Marshal() ([]byte, error) { return yaml.Marshal(c) }

// Save writes the configuration to path with WritePrivate.
func (c Config) Save(path string) error {
	data, err := c.Marshal()
	if err != nil {
		return err
	}
	return WritePrivate(path, data)
}

// SaveCredential updates the certificates in the configuration file at path, which must still have
// credential's key.
func SaveCredential(path string, credential Credential) error {
	return updateFile(path, func(config *Config) (bool, error) {
		if config.Key != credential.Key {
			return false, fmt.Errorf("%s has been replaced by a configuration with another key", path)
		}
		isChanged := config.Credential != credential
		config.Credential = credential
		return isChanged, nil
	})
}

// updateMu prevents one of a process's concurrent updates from overwriting another.
var updateMu sync.Mutex

// updateFile loads the configuration at path, and saves it if modify has changed it.
func updateFile(path string, modify func(*Config) (isChanged bool, _ error)) error {
	updateMu.Lock()
	defer updateMu.Unlock()
	config, err := Load(path)
	if err != nil {
		return err
	}
	if isChanged, err := modify(&config); err != nil || !isChanged {
		return err
	}
	return config.Save(path)
}

// WritePrivate atomically writes data to path, with mode 0600.
func WritePrivate(path string, data []byte) error {
	// renameio.WriteFile would keep the permissions of a file that it replaces.
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
