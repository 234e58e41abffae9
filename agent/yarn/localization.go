package yarn

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/bobbin-sched/bobbin/agent/internal/files"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

// archiveNamePattern matches the archives that are extracted. As in YARN, an archive with any other
// name is copied unchanged.
var archiveNamePattern = regexp.MustCompile(`(?i)\.(jar|zip|tar|tar\.gz|tgz)$`)

// localizeResources copies resources into dir and extracts the archives among them. maxUnpacked
// limits the total extracted bytes.
func localizeResources(ctx context.Context, dir string, resources map[string]*hadoop.LocalResource, maxUnpacked int64) error {
	placer, err := files.NewDirWriter(ctx, dir, maxUnpacked)
	if err != nil {
		return err
	}
	defer placer.Close()
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		err := errors.Join(ctx.Err(), localizeResource(placer, dir, path.Clean(name), resources[name]))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("local resource %q: %w; file:// paths must be on a file system that every node shares, and readable by the account %s", name, err, os.Getenv("USER"))
		} else if err != nil {
			return fmt.Errorf("local resource %q: %w", name, err)
		}
	}
	return nil
}

func localizeResource(placer *files.DirWriter, dir, name string, resource *hadoop.LocalResource) error {
	source := resource.Url.Path
	info, err := os.Stat(source)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return os.CopyFS(path.Join(dir, name), os.DirFS(source))
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a file or directory", source)
	// Compare seconds, because some Hadoop file systems report no finer modification times.
	case resource.ModifiedUnixMs > 0 && resource.ModifiedUnixMs/1000 != info.ModTime().Unix():
		return fmt.Errorf("%s has changed since the app was submitted", source)
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if resource.Type == hadoop.LocalResource_FILE || !archiveNamePattern.MatchString(source) {
		return placer.WriteFile(name, file, true)
	}
	if err := placer.UnpackArchive(name, file, info.Size()); err != nil || resource.Type != hadoop.LocalResource_PATTERN {
		return err
	}
	// A PATTERN resource is extracted and also kept as an archive.
	return placer.WriteFile(path.Join(name, path.Base(source)), file, true)
}

// removeResources deletes the localized resources from dir. It ignores errors, because the agent
// cleans up dir later.
func removeResources(dir string, resources map[string]*hadoop.LocalResource) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return
	}
	defer func() { _ = root.Close() }()
	for name := range resources {
		_ = root.RemoveAll(name)
	}
}
