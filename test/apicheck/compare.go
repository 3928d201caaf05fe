package main

import (
	"cmp"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
)

// comparePackages is apidiff, with three amendments: it follows aliases into other packages, where
// apidiff compares only the name, and it lets wiring change, and whatever the docs did not show.
func comparePackages(recorded, present []*types.Package, docs shown) (changes []change) {
	promised := aliased(recorded)
	for _, old := range recorded {
		i := slices.IndexFunc(present, func(p *types.Package) bool { return p.Path() == old.Path() })
		if i < 0 {
			changes = append(changes, change{old.Path() + ": removed", true})
			continue
		}
		// Where an internal type is defined does not matter. The loop below compares its members.
		inPlace := func(top string) bool {
			was, is := definition(old.Scope().Lookup(top)), definition(present[i].Scope().Lookup(top))
			return was == nil || is == nil || !isInternal(was.Pkg())
		}
		changes = append(changes, diff(old, present[i], old.Path(), promised, docs, inPlace)...)
		for _, name := range old.Scope().Names() {
			was, is := definition(old.Scope().Lookup(name)), definition(present[i].Scope().Lookup(name))
			if was == nil || is == nil || was.Pkg() == old && is.Pkg() == present[i] {
				continue
			}
			changes = append(changes, diff(was.Pkg(), is.Pkg(), old.Path()+"."+name, promised, docs, func(top string) bool { return top == was.Name() })...)
		}
	}
	return changes
}

// subject picks the names out of "F: ...", "T.F: ..." and "(*T[E]).M: ...".
var subject = regexp.MustCompile(`^(?:\(\*)?(\w+)(?:\[[^\]]*\])?\)?(?:\.(\w+))?[:,]`)

func diff(old, present *types.Package, where string, promised typeSet, docs shown, wanted func(top string) bool) (changes []change) {
	for _, c := range apidiff.Changes(old, present).Changes {
		// A message that names its subject in another way is of a promoted method, and is kept.
		breaks := !c.Compatible
		if names := subject.FindStringSubmatch(c.Message); names != nil {
			if !wanted(names[1]) || promised.isWiring(lookup(old, names[1], names[2])) {
				continue
			}
			breaks = breaks && promised.covers(c.Message, lookup(old, names[1], ""), names[2], docs)
		}
		changes = append(changes, change{where + ": " + c.Message, breaks})
	}
	slices.SortFunc(changes, func(a, b change) int { return strings.Compare(a.text, b.text) })
	return changes
}

// sameSpelling matches a change whose two sides may read alike, as when only a type's definition has moved.
var sameSpelling = regexp.MustCompile(`changed from (.*) to (.*)$`)

// covers reports whether an incompatible change of top, or of its member, can break a program that follows the docs.
func (s typeSet) covers(message string, top types.Object, member string, docs shown) bool {
	sides := sameSpelling.FindStringSubmatch(message)
	switch {
	case top == nil:
		return true
	case sides != nil && sides[1] == sides[2]:
		return false
	case strings.Contains(message, "comparable"):
		return docs[top.Name()] && !isOpaque(top) && !strings.HasSuffix(top.Name(), "Config")
	case strings.HasSuffix(message, ": added"):
		return docs[top.Name()] && !s.isSealed(top)
	}
	// A type such as a handle is never named, and yet its methods are shown.
	return docs[cmp.Or(member, top.Name())] && (member != "" || !isInternal(top.Pkg()) || !s.isSealed(top))
}

// isSealed reports an interface that users cannot implement.
func (s typeSet) isSealed(obj types.Object) bool {
	i, ok := obj.Type().Underlying().(*types.Interface)
	return ok && slices.ContainsFunc(slices.Collect(i.Methods()), func(m *types.Func) bool { return !m.Exported() || s.isWiring(m) })
}

// isOpaque reports a struct without exported fields, whose values a program has no reason to compare.
func isOpaque(obj types.Object) bool {
	s, ok := obj.Type().Underlying().(*types.Struct)
	return ok && !slices.ContainsFunc(slices.Collect(s.Fields()), (*types.Var).Exported)
}

// lookup finds a package's object, or with a member that type's field or method. It may return nil.
func lookup(p *types.Package, name, member string) types.Object {
	obj := p.Scope().Lookup(name)
	if obj != nil && member != "" {
		obj, _, _ = types.LookupFieldOrMethod(obj.Type(), true, p, member)
	}
	return obj
}

// definition is the named type that an exported type name stands for, or nil.
func definition(obj types.Object) *types.TypeName {
	if name, ok := obj.(*types.TypeName); ok && name.Exported() {
		if named, ok := types.Unalias(name.Type()).(*types.Named); ok && named.Obj().Pkg() != nil {
			return named.Obj()
		}
	}
	return nil
}

// typeSet holds the types that users can name, wherever they are defined.
type typeSet map[*types.TypeName]bool

func aliased(public []*types.Package) typeSet {
	set := typeSet{}
	for _, p := range public {
		for _, name := range p.Scope().Names() {
			if def := definition(p.Scope().Lookup(name)); def != nil {
				set[def] = true
			}
		}
	}
	return set
}

// isWiring reports a function or field whose type comes from an internal package.
func (s typeSet) isWiring(obj types.Object) bool {
	switch obj := obj.(type) {
	case *types.Func:
		return s.hides(obj.Type())
	case *types.Var:
		return obj.IsField() && s.hides(obj.Type())
	}
	return false
}

// hides reports whether t is spelled with a type that users cannot name.
func (s typeSet) hides(t types.Type) bool {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		return isInternal(t.Obj().Pkg()) && !s[t.Obj()] || slices.ContainsFunc(slices.Collect(t.TypeArgs().Types()), s.hides)
	case *types.Signature:
		return s.hides(t.Params()) || s.hides(t.Results())
	case *types.Tuple:
		return slices.ContainsFunc(slices.Collect(t.Variables()), func(v *types.Var) bool { return s.hides(v.Type()) })
	case *types.Map:
		return s.hides(t.Key()) || s.hides(t.Elem())
	case interface{ Elem() types.Type }:
		return s.hides(t.Elem())
	}
	return false
}
