package job

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

var archiveSuffix = regexp.MustCompile(`(?i)\.(zip|tar|tar\.gz|tgz)$`)

// ReadFile reads a local file that is to be copied into each task's directory. argument has the
// form PATH or PATH#NAME, where NAME is the destination.
//
// A zip or tar archive is marked to be extracted into a directory, whose default name is the file's
// name without its suffix. It is copied as a plain file if NAME also has an archive suffix.
func ReadFile(argument string) (*spec.File, error) {
	path, name := argument, archiveSuffix.ReplaceAllString(filepath.Base(argument), "")
	if before, after, found := strings.CutLast(argument, "#"); found {
		path, name = before, after
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a directory; archive it with tar or zip, and pass the archive instead", path)
	}
	content, err := io.ReadAll(io.LimitReader(f, spec.MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > spec.MaxFileBytes {
		return nil, fmt.Errorf("%s exceeds the size limit of %s; have the tasks fetch it from shared storage",
			path, resource.Format(resource.Memory, spec.MaxFileBytes))
	}
	isArchive := archiveSuffix.MatchString(path) && !archiveSuffix.MatchString(name)
	return &spec.File{Name: name, Content: content, Archive: isArchive, Executable: !isArchive && info.Mode()&0o100 != 0}, nil
}
