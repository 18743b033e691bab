package api

import (
	"reflect"
	"strings"
)

// Kind describes one kind of resource.
type Kind struct {
	// Name is the kind as a manifest spells it, such as "VirtualNetwork".
	Name string
	// Fleet is true for the kinds that only the operator has.
	Fleet bool

	goType reflect.Type
	token  string
}

func kind[T any](fleet bool) Kind { return namedKind[T](reflect.TypeFor[T]().Name(), fleet) }

func namedKind[T any](name string, fleet bool) Kind {
	return Kind{Name: name, Fleet: fleet, goType: reflect.TypeFor[T](), token: strings.ToLower(name)}
}

// A kind is looked up several times for each event.
var byToken, byPointer = map[string]Kind{}, map[reflect.Type]Kind{}

func index(all ...Kind) []Kind {
	for _, k := range all {
		byToken[k.token], byPointer[reflect.PointerTo(k.goType)] = k, k
	}
	return all
}

// Kinds lists every kind.
func Kinds() []Kind { return append([]Kind(nil), kinds...) }

// LookupKind finds a kind by its name, in any letter case.
func LookupKind(name string) (Kind, bool) {
	k, known := byToken[strings.ToLower(name)]
	return k, known
}

// KindOf returns the kind of o's Go type. o may be a nil pointer.
func KindOf(o Object) Kind { return byPointer[reflect.TypeOf(o)] }

// Token is the kind as subjects and event types spell it.
func (k Kind) Token() string {
	if k.token == "" { // made by the caller
		return strings.ToLower(k.Name)
	}
	return k.token
}

// Plural is the kind as HTTP paths spell it.
func (k Kind) Plural() string {
	token := k.Token()
	switch {
	case strings.HasSuffix(token, "cy"):
		return strings.TrimSuffix(token, "y") + "ies"
	case strings.HasSuffix(token, "ware"):
		return token
	case strings.HasSuffix(token, "s"):
		return token + "es"
	}
	return token + "s"
}

// New returns an empty resource with its apiVersion and kind set.
func (k Kind) New() Object {
	o := reflect.New(k.goType).Interface().(Object)
	o.Head().APIVersion, o.Head().Kind = Version, k.Name
	return o
}
