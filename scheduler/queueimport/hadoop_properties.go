package queueimport

import (
	"regexp"
	"strings"
)

// properties holds the properties of a <configuration>, parsed as Hadoop parses them.
type properties struct {
	*importer
	values map[string]*setting
	final  map[string]bool
	// empty holds the properties with an empty value, which Hadoop ignores.
	empty    map[string]*setting
	consumed map[string]bool // the names that the import has used
}

// A property is the <property> element that is being parsed.
type property struct {
	name, value *setting
	final       bool
}

func (im *importer) readProperties(document *element) *properties {
	p := &properties{
		importer: im,
		values:   map[string]*setting{},
		final:    map[string]bool{},
		empty:    map[string]*setting{},
		consumed: map[string]bool{},
	}
	p.parseElements(document, new(property), false)
	return p
}

// parseElements parses the children of parent into current. Like Hadoop's streaming parser, it
// depends on the order of the tags and not on their nesting.
func (p *properties) parseElements(parent *element, current *property, inProperty bool) {
	for _, e := range parent.children {
		switch s := e.toSetting("<" + e.name + ">"); {
		case e.name == "property":
			p.noteReplacedName(current.name)
			*current = property{final: e.getAttr("final") == "true"}
			if name := e.getAttr("name"); name != "" {
				current.name, current.value = &setting{e.file, e.line, trimJavaSpace(name), ""}, &setting{value: e.getAttr("value")}
			}
			p.parseElements(e, current, true)
			p.addProperty(*current)
			*current = property{}
		case len(e.children) > 0 && (e.name == "name" || e.name == "value"):
			p.recordError(s, "the element must contain only text, but contains <%s>", e.children[0].name)
		case !inProperty && e.name != "configuration":
			p.addNote(Ignored, s, "This element is not a <property> or inside one.")
			p.parseElements(e, current, false)
		case e.name == "name":
			p.noteReplacedName(current.name)
			s.name, current.name = trimJavaSpace(s.value), s
		case e.name == "value" && s.value != "":
			current.value = s
		case e.name == "final":
			current.final = s.value == "true"
		default:
			p.parseElements(e, current, inProperty)
		}
	}
}

func (p *properties) noteReplacedName(name *setting) {
	p.addNote(Ignored, name, "Another <name> follows before this <property> ends, and only the last one is used.")
}

func (p *properties) addProperty(parsed property) {
	s := parsed.name
	if s == nil {
		p.addNote(Ignored, parsed.value, "The enclosing <property> has no <name>.")
		return
	}
	s.value = ""
	if parsed.value != nil {
		s.value = parsed.value.value
	}
	switch {
	case p.final[s.name]:
		p.addNote(Ignored, s, "An earlier value of this property is marked final.")
	case s.value == "":
		p.empty[s.name] = s
	default:
		p.noteOverridden(p.values[s.name], s)
		p.values[s.name] = s
	}
	p.final[s.name] = p.final[s.name] || parsed.final
}

var variablePattern = regexp.MustCompile(`\$\{[^}$ ]+\}`)

// maxSubstitutions is Hadoop's limit on the variable substitutions in one value.
const maxSubstitutions = 20

// getProperty returns the named property, or nil, and marks it as consumed. It expands variables up
// to the first one that the file does not define.
func (p *properties) getProperty(name string) *setting {
	s := p.values[name]
	if s == nil || p.consumed[name] {
		return s
	}
	p.consumed[name] = true
	for n := 0; ; n++ {
		span := variablePattern.FindStringIndex(s.value)
		if span == nil {
			return s
		}
		defined := p.values[s.value[span[0]+2:span[1]-1]]
		if defined == nil {
			return s
		}
		if n == maxSubstitutions {
			p.recordError(s, "expanding the value takes more than %d substitutions; does a variable refer to itself?", maxSubstitutions)
		}
		if !p.chargeBytes(s, len(s.value)+len(defined.value)) {
			return s
		}
		if !strings.HasPrefix(defined.name, capacityPrefix) {
			p.consumed[defined.name] = true
		}
		s.value = s.value[:span[0]] + defined.value + s.value[span[1]:]
	}
}
