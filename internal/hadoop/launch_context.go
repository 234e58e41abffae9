package hadoop

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
)

// Environment variables of the launcher, which is the task of every YARN container.
const (
	// LaunchContextEnv holds the result of LaunchContext.Pack.
	LaunchContextEnv = "BOBBIN_YARN_CONTEXT"
	// ContainerIDEnv holds the container ID. It is unset for an application master, whose container
	// ID is not known at submission.
	ContainerIDEnv = "CONTAINER_ID"
	// SubmitTimeEnv gives an application master the app's submission time, in Unix milliseconds.
	SubmitTimeEnv = "APP_SUBMIT_TIME_ENV"
	// WebProxyBaseEnv holds the URL prefix of an application master's web UI. Bobbin has no web
	// proxy, so it is empty, but Spark's UI fails if it is unset.
	WebProxyBaseEnv = "APPLICATION_WEB_PROXY_BASE"
)

// LauncherCommand is the command of every YARN container's task.
var LauncherCommand = []string{"bobbin", "yarn", "launch"}

// maxArgumentBytes is just under Linux's limit of 128 KiB for one argument or environment variable.
const maxArgumentBytes = 127 << 10

var variableNamePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Validate returns an error if no node could launch c.
func (c *LaunchContext) Validate() error {
	command := strings.Join(c.GetCommand(), " ")
	switch {
	case strings.TrimSpace(command) == "":
		return errors.New("the launch context has no command")
	case len(command) > maxArgumentBytes:
		return fmt.Errorf("the command is %d bytes, and the limit is %d", len(command), maxArgumentBytes)
	case len(c.Services) > 0:
		return fmt.Errorf("the launch context requires the auxiliary service %.80q, but auxiliary services are not supported; "+
			"for Spark, unset spark.shuffle.service.enabled", slices.Min(slices.Collect(maps.Keys(c.Services))))
	}
	for name := range c.Env {
		if !variableNamePattern.MatchString(name) {
			return fmt.Errorf("%.80q is not a valid environment variable name", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Resources)) {
		if err := c.Resources[name].validate(name); err != nil {
			return fmt.Errorf("local resource %.200q: %w", name, err)
		}
	}
	return nil
}

func (r *LocalResource) validate(name string) error {
	switch url := r.GetUrl(); {
	case !fs.ValidPath(path.Clean(name)) || path.Clean(name) == ".":
		return errors.New("its name must be a path inside the container's directory")
	case url.GetScheme() != "file":
		return fmt.Errorf("URL scheme %.40q is not supported: Bobbin reads only file:// paths on a file system that every node shares; "+
			"for Spark, set spark.yarn.stagingDir=file:///SHARED/DIR", url.GetScheme()+"://")
	case !path.IsAbs(url.Path):
		return fmt.Errorf("path %.200q is not absolute", url.Path)
	}
	return nil
}

// Pack encodes c as the value of LaunchContextEnv: protobuf, then gzip, then base64. Compression
// matters because c may list hundreds of files from one directory.
func (c *LaunchContext) Pack() (string, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(c)
	if err != nil {
		return "", err
	}
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	if _, err := w.Write(encoded); err != nil {
		return "", err
	}
	if err := w.Close(); err != nil {
		return "", err
	}
	if limit := base64.StdEncoding.DecodedLen(maxArgumentBytes); compressed.Len() > limit {
		return "", fmt.Errorf("the launch context compresses to %d bytes, and the limit is %d; put its local resources in an archive", compressed.Len(), limit)
	}
	return base64.StdEncoding.EncodeToString(compressed.Bytes()), nil
}

// UnpackLaunchContext decodes the result of LaunchContext.Pack, and validates it.
func UnpackLaunchContext(packed string) (*LaunchContext, error) {
	r, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	if err != nil {
		return nil, err
	}
	encoded, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	c := &LaunchContext{}
	if err := proto.Unmarshal(encoded, c); err != nil {
		return nil, err
	}
	return c, c.Validate()
}
