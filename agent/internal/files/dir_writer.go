package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// WriteFiles writes the files in refs to dir, and unpacks the archives among them to at most
// maxUnpacked bytes in total.
func (c *Cache) WriteFiles(ctx context.Context, dir string, refs []*api.FileRef, maxUnpacked int64, fetch FetchFunc) error {
	if len(refs) == 0 {
		return nil
	}
	select {
	case c.semaphore <- struct{}{}:
		defer func() { <-c.semaphore }()
	case <-ctx.Done():
		return ctx.Err()
	}
	writer, err := NewDirWriter(ctx, dir, maxUnpacked)
	if err != nil {
		return err
	}
	defer writer.Close()

	for _, ref := range refs {
		content, err := c.getContent(ctx, ref.Sha256, fetch)
		switch {
		case err != nil:
		case ref.Archive:
			err = writer.UnpackArchive(ref.Name, bytes.NewReader(content), int64(len(content)))
		default:
			err = writer.WriteFile(ref.Name, bytes.NewReader(content), ref.Executable)
		}
		if err != nil {
			return fmt.Errorf("file %q: %w", ref.Name, err)
		}
	}
	return nil
}

// A DirWriter writes files and unpacks archives into one directory, and never outside it.
type DirWriter struct {
	ctx     context.Context
	root    *os.Root
	limiter sizeLimiter
}

// NewDirWriter opens dir for writing. At most maxUnpacked bytes may be unpacked over all archives.
func NewDirWriter(ctx context.Context, dir string, maxUnpacked int64) (*DirWriter, error) {
	root, err := os.OpenRoot(dir)
	return &DirWriter{ctx, root, sizeLimiter{limit: maxUnpacked}}, err
}

// Close closes the directory handle.
func (w *DirWriter) Close() { _ = w.root.Close() }

// WriteFile creates or truncates the file name, which is relative to the directory.
func (w *DirWriter) WriteFile(name string, content io.Reader, executable bool) error {
	return writeFile(w.root, name, content, executable)
}

// UnpackArchive extracts a zip, tar or gzipped tar archive into the subdirectory name.
func (w *DirWriter) UnpackArchive(name string, archive io.ReaderAt, size int64) error {
	return unpackArchive(w.ctx, w.root, name, io.NewSectionReader(archive, 0, size), &w.limiter)
}

// writeFile creates the file with mode 0644, or 0755 if executable, so it is never setuid.
func writeFile(root *os.Root, name string, content io.Reader, executable bool) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if executable {
		mode = 0o755
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
