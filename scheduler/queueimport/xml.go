package queueimport

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxInputBytes limits the total size of the files and of their entity and variable expansions.
	maxInputBytes = 32 << 20
	// maxElementDepth limits the nesting of elements, across includes.
	maxElementDepth = 64
	maxElements     = 500_000
	// minIncludeBytes is the minimum that each file counts against maxInputBytes, which limits the
	// number of includes.
	minIncludeBytes = 4 << 10
)

// An element is a parsed XML element with its source location.
type element struct {
	name     string
	file     string
	line     int
	attrs    []xml.Attr
	children []*element
	// textSections holds each run of character data separately. A child element or CDATA section
	// starts a new run; a comment does not.
	textSections [][]byte
}

func (e *element) getAttr(name string) string {
	for _, a := range e.attrs {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

// toSetting returns a setting with the given name, and the location and text of e.
func (e *element) toSetting(name string) *setting {
	return &setting{e.file, e.line, name, string(bytes.Join(e.textSections, nil))}
}

// chargeBytes subtracts byteCount from im.remainingBytes, and records an error at source if that
// exceeds the limit. It reports whether the import is still free of errors.
func (im *importer) chargeBytes(source *setting, byteCount int) bool {
	if im.remainingBytes -= byteCount; im.remainingBytes < 0 {
		im.recordError(source, "the file, with its includes and expansions, is larger than the limit of %d MiB", maxInputBytes>>20)
	}
	return im.err == nil
}

// readXML parses the file at path and returns its root element, with includes expanded. Errors in
// reading the file are reported at source.
func (im *importer) readXML(source *setting, path string, depth int) *element {
	data, err := readText(path, im.remainingBytes+1)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if err != nil {
		im.recordError(source, "%v", err)
	}
	if !im.chargeBytes(source, max(len(data), minIncludeBytes)) {
		return nil
	}
	p := xmlParser{im, xml.NewDecoder(bytes.NewReader(data)), path, data}
	p.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
		if strings.HasPrefix(strings.ToLower(label), "utf-16") {
			return input, nil // readText has already decoded UTF-16
		}
		return charset.NewReaderLabel(label, input)
	}
	document := &element{file: path}
	p.parseContent(document, depth)
	switch {
	case len(document.children) == 0:
		im.recordError(document.toSetting(""), "the file has no XML elements; expected a capacity-scheduler.xml or a fair-scheduler.xml")
		return nil
	case len(document.children) > 1:
		second := document.children[1]
		im.recordError(second.toSetting("<"+second.name+">"), "this element is outside the root element <%s>", document.children[0].name)
	}
	return document.children[0]
}

// readText returns at most limit bytes of the file at path. A file with a byte-order mark is
// decoded to UTF-8.
func readText(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), int64(limit)))
}

// An xmlParser builds the element tree of one file.
type xmlParser struct {
	*importer
	*xml.Decoder
	path string
	data []byte
}

// parseContent reads the children and text of e, up to its end tag.
func (p xmlParser) parseContent(e *element, depth int) {
	for afterComment := false; p.err == nil; {
		line, _ := p.InputPos()
		token, err := p.Token()
		if err != nil {
			p.handleDecodeError(err)
			return
		}
		switch token := token.(type) {
		case xml.StartElement:
			p.parseElement(e, &element{name: token.Name.Local, file: p.path, line: line, attrs: token.Attr}, depth+1)
		case xml.EndElement:
			return
		case xml.CharData:
			if !afterComment || len(e.textSections) == 0 {
				e.textSections = append(e.textSections, nil)
			}
			e.textSections[len(e.textSections)-1] = append(e.textSections[len(e.textSections)-1], token...)
		case xml.Directive:
			p.declareEntities(token, &setting{file: p.path, line: line})
		}
		_, afterComment = token.(xml.Comment)
	}
}

// parseElement reads the content of e and appends e to parent. If e is an include, it appends the
// included root element instead.
func (p xmlParser) parseElement(parent, e *element, depth int) {
	switch p.elementCount++; {
	case depth > maxElementDepth:
		p.recordError(e.toSetting(""), "elements and includes are nested more than %d deep; does a file include itself?", maxElementDepth)
	case p.elementCount > maxElements:
		p.recordError(e.toSetting(""), "there are more than %d elements", maxElements)
	}
	p.parseContent(e, depth)
	if e.name == "include" && p.err == nil {
		parent.children = append(parent.children, p.resolveInclude(e, depth)...)
	} else {
		parent.children = append(parent.children, e)
	}
}

func (p xmlParser) handleDecodeError(err error) {
	line, _ := p.InputPos()
	source := &setting{file: p.path, line: line}
	syntaxErr, ok := errors.AsType[*xml.SyntaxError](err)
	switch {
	case errors.Is(err, io.EOF):
	case !ok:
		p.recordError(source, "not valid XML: %.200v", err)
	case strings.Contains(syntaxErr.Msg, "entity"):
		p.recordError(source, "not valid XML: %.200s; write & as &amp;, and expand by hand any entity that this file does not declare as plain text", syntaxErr.Msg)
	case strings.Contains(syntaxErr.Msg, "UTF-8") || strings.Contains(syntaxErr.Msg, "illegal character"):
		p.recordError(source, "not valid XML: %.200s; save the file as plain text in UTF-8", syntaxErr.Msg)
	default:
		p.recordError(source, "not valid XML: %.200s", syntaxErr.Msg)
	}
}

var (
	plainEntityPattern     = regexp.MustCompile(`<!ENTITY\s+([\w.-]+)\s+(?:"([^"<&%]*)"|'([^'<&%]*)')\s*>`)
	entityReferencePattern = regexp.MustCompile(`&([\w.-]+);`)
)

// declareEntities registers the plain-text entities of doctype, and charges their expansions
// against the size limit. A reference to any other entity is a syntax error.
func (p xmlParser) declareEntities(doctype []byte, source *setting) {
	if p.Entity != nil {
		p.recordError(source, "not valid XML: a second <!...> declaration; a comment starts with <!--")
		return
	}
	p.Entity = map[string]string{}
	for _, match := range plainEntityPattern.FindAllStringSubmatch(string(doctype), -1) {
		if _, repeated := p.Entity[match[1]]; !repeated {
			p.Entity[match[1]] = match[2] + match[3]
		}
	}
	for _, reference := range entityReferencePattern.FindAllSubmatch(p.data, -1) {
		p.chargeBytes(source, len(p.Entity[string(reference[1])]))
	}
}

// resolveInclude returns the root element of the file that the xi:include e refers to. It reads
// only local files.
func (p xmlParser) resolveInclude(e *element, depth int) []*element {
	href := e.getAttr("href")
	source := e.toSetting("include " + href)
	target, err := url.Parse(href)
	if err != nil || cmp.Or(target.Scheme, "file") != "file" || target.Host != "" || target.Path == "" ||
		e.getAttr("xpointer") != "" || e.getAttr("parse") == "text" {
		p.recordError(source, "only a complete local XML file can be included; copy the file to this machine, and set href to its path")
		return nil
	}
	path := target.Path
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(p.path), path)
	}
	// Do not use xi:fallback: the missing file may exist on the YARN cluster and contain ACLs.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		p.recordError(source, "included file %.300s not found; copy it to that path, or remove the include", path)
		return nil
	}
	included := p.readXML(source, path, depth)
	if p.err != nil {
		return nil
	}
	return []*element{included}
}
