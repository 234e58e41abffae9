package logstore

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
)

// These keys are in the same bolt file as Raft's votes, so a server that loses its votes also loses
// its instance ID.
const (
	clusterIDKey       = "Cluster"
	instanceIDKey      = "Instance"
	peerInstancePrefix = "Instance of "
	// A release without checksums uses the whole value of those keys, so it cannot have a suffix. This
	// release reads a checksummed copy instead, whose key has identityCopyPrefix.
	identityCopyPrefix = "Copy of "
)

func isIdentityKey(key string) bool {
	return key == clusterIDKey || key == instanceIDKey || strings.HasPrefix(key, peerInstancePrefix)
}

// An Identity is what a server presents to its peers in addition to its certificate.
type Identity struct {
	ClusterID []byte
	// InstanceID is random, and is generated when the server first starts from this directory.
	InstanceID []byte
}

// SetClusterID records which cluster a new store belongs to.
func (s *Store) SetClusterID(id string) error { return s.setID(clusterIDKey, []byte(id)) }

// LoadIdentity returns the server's identity, and generates its InstanceID if there is none.
func (s *Store) LoadIdentity() (Identity, error) {
	clusterID, err := s.getID(clusterIDKey)
	if err != nil {
		return Identity{}, fmt.Errorf("cannot read the cluster ID from the log in %s: %w; %s", s.dir, err, ReplaceAdvice)
	}
	instanceID, err := s.getOrSetID(instanceIDKey, []byte(rand.Text()))
	return Identity{ClusterID: clusterID, InstanceID: instanceID}, err
}

// PinPeerInstance records instanceID for the named peer unless one is already recorded, and returns
// the recorded ID.
func (s *Store) PinPeerInstance(name string, instanceID []byte) ([]byte, error) {
	return s.getOrSetID(peerInstancePrefix+name, instanceID)
}

// HasPeerInstance reports whether an instance ID is recorded for the named peer.
func (s *Store) HasPeerInstance(name string) bool {
	_, err := s.getID(peerInstancePrefix + name)
	return err == nil
}

func (s *Store) getID(key string) ([]byte, error) { return s.Get([]byte(identityCopyPrefix + key)) }

// reconcileID makes key, whose stored value is original, agree with its copy. The copy takes
// precedence, and is created if it is missing.
func (s *Store) reconcileID(key string, original []byte) error {
	id, err := s.getOrSetID(key, original)
	if err != nil || bytes.Equal(id, original) {
		return err
	}
	return s.setID(key, id)
}

// setID writes the copy last, so that a copy without its original always means corruption.
func (s *Store) setID(key string, id []byte) error {
	if err := s.monitorLogWrite(func() error { return s.db.Set([]byte(key), id) }); err != nil {
		return err
	}
	return s.Set([]byte(identityCopyPrefix+key), id)
}

// getOrSetID returns the value of key, after setting it to initialID if it has none.
func (s *Store) getOrSetID(key string, initialID []byte) ([]byte, error) {
	s.identityMu.Lock()
	defer s.identityMu.Unlock()
	id, err := s.getID(key)
	if errors.Is(err, errKeyNotFound) {
		return initialID, s.setID(key, initialID)
	}
	return id, err
}
