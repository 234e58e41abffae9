package files

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

const (
	maxLinkTargetBytes = 4096 // PATH_MAX on Linux
	maxPathDepth       = 100
)

// A sizeLimiter counts the bytes written to it, and returns an error once they exceed limit.
type sizeLimiter struct{ limit, used int64 }

func (b *sizeLimiter) Write(data []byte) (int, error) { return len(data), b.add(len(data)) }

func (b *sizeLimiter) add(size int) error {
	if b.used += int64(size); b.used > b.limit {
		return fmt.Errorf("unpacked archives exceed the node's --max-unpacked of %s", resource.Format(resource.Memory, b.limit))
	}
	return nil
}

// An unpacker extracts the members of one archive under root.
type unpacker struct {
	ctx     context.Context
	root    *os.Root
	limiter *sizeLimiter
}

// unpackArchive detects the format of archive from its content, and extracts it into the directory
// name under parent.
func unpackArchive(ctx context.Context, parent *os.Root, name string, archive *io.SectionReader, limiter *sizeLimiter) error {
	if err := parent.MkdirAll(name, 0o755); err != nil {
		return err
	}
	root, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()

	u, prefix := unpacker{ctx, root, limiter}, make([]byte, 512)
	n, _ := archive.ReadAt(prefix, 0) // a truncated archive fails during extraction
	switch http.DetectContentType(prefix[:n]) {
	case "application/zip":
		return u.extractZip(archive)
	case "application/x-gzip":
		decompressed, err := gzip.NewReader(archive)
		if err != nil {
			return invalidArchiveError(err)
		}
		return u.extractTar(decompressed)
	default:
		return u.extractTar(archive)
	}
}

func invalidArchiveError(err error) error {
	return fmt.Errorf("not a valid zip, tar or gzipped tar archive: %w", err)
}

func (u unpacker) extractTar(archive io.Reader) error {
	for members := tar.NewReader(archive); ; {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return invalidArchiveError(err)
		}
		if err := u.extractMember(header, members); err != nil {
			return fmt.Errorf("%q: %w", header.Name, err)
		}
	}
}

func (u unpacker) extractZip(archive *io.SectionReader) error {
	members, err := zip.NewReader(archive, archive.Size())
	if err != nil {
		return invalidArchiveError(err)
	}
	for _, file := range members.File {
		if err := u.extractZipMember(file); err != nil {
			return fmt.Errorf("%q: %w", file.Name, err)
		}
	}
	return nil
}

// extractZipMember converts the zip header to a tar header, so that extractMember handles both
// formats.
func (u unpacker) extractZipMember(file *zip.File) error {
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	var linkTarget []byte
	if file.Mode()&fs.ModeSymlink != 0 {
		if linkTarget, err = io.ReadAll(io.LimitReader(content, maxLinkTargetBytes)); err != nil {
			return err
		}
	}
	header, err := tar.FileInfoHeader(file.FileInfo(), string(linkTarget))
	if err != nil {
		return err
	}
	header.Name = file.Name
	return u.extractMember(header, content)
}

func (u unpacker) extractMember(header *tar.Header, content io.Reader) error {
	if err := errors.Join(u.ctx.Err(), u.limiter.add(blockSize)); err != nil || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	name := path.Clean(header.Name)
	if !filepath.IsLocal(name) {
		return errors.New("path is outside the archive's directory")
	}
	if err := u.createParentDirs(name); err != nil {
		return err
	}

	switch {
	case header.Typeflag == tar.TypeDir:
		return u.root.MkdirAll(name, 0o755)
	case header.Typeflag == tar.TypeLink && path.Clean(header.Linkname) == name:
		return nil // tar stores a file that was added twice as a hard link to itself
	}
	// Remove an earlier member of the same name first. If it is a link, opening it would write to
	// the link's target.
	if err := u.root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	switch header.Typeflag {
	case tar.TypeSymlink:
		// The target may be any path, as in a virtualenv. os.Root does not follow links out of the
		// root.
		return u.root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return u.root.Link(header.Linkname, name)
	case tar.TypeReg, tar.TypeGNUSparse:
		if err := writeFile(u.root, name, io.TeeReader(content, u.limiter), header.Mode&0o111 != 0); err != nil {
			return err
		}
		// Python and make compare modification times to detect stale files.
		return u.root.Chtimes(name, header.ModTime, header.ModTime)
	}
	return fmt.Errorf("member type %q is not a regular file, directory or link", header.Typeflag)
}

// createParentDirs creates the missing parent directories of name. Each counts against the size
// limit, like a listed member.
func (u unpacker) createParentDirs(name string) error {
	if depth := strings.Count(name, "/"); depth > maxPathDepth {
		return fmt.Errorf("path depth %d exceeds the limit of %d directories", depth, maxPathDepth)
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if _, err := u.root.Lstat(dir); err == nil {
			break
		}
		if err := u.limiter.add(blockSize); err != nil {
			return err
		}
	}
	return u.root.MkdirAll(path.Dir(name), 0o755)
}
