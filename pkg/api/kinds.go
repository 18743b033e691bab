package api

import (
	"reflect"
	"strings"
)

// Kind describes one kind of resource.
type Kind struct {
	// Name is the kind as a manifest spells it, such as "VirtualNetwork".
	Name string
	// Fleet is true for the operator's kinds.
	Fleet bool

	goType reflect.Type
}

var kinds = []Kind{
	kind[Instance](false),
	kind[InstancePool](false),
	kind[Secret](false),
	kind[VirtualNetwork](false),
	kind[Subnet](false),
	kind[SecurityGroup](false),
	kind[ExternalIP](false),
	kind[ExternalIPAttachment](false),
	kind[NATGateway](false),
	kind[Host](true),
	kind[Tenant](true),
	kind[NetworkClass](true),
	kind[ExternalIPPool](true),
	kind[HealthPolicy](true),
}

func kind[T any](fleet bool) Kind {
	t := reflect.TypeFor[T]()
	return Kind{Name: t.Name(), Fleet: fleet, goType: t}
}

// Kinds lists every kind.
func Kinds() []Kind { return append([]Kind(nil), kinds...) }

// LookupKind finds a kind by its name, in any letter case.
func LookupKind(name string) (Kind, bool) {
	for _, k := range kinds {
		if strings.EqualFold(k.Name, name) {
			return k, true
		}
	}
	return Kind{}, false
}

// KindOf returns the kind of o's Go type. o may be a nil pointer.
func KindOf(o Object) Kind {
	k, _ := LookupKind(reflect.TypeOf(o).Elem().Name())
	return k
}

// Token is the kind as subjects and event types spell it.
func (k Kind) Token() string { return strings.ToLower(k.Name) }

// Plural is the kind as HTTP paths spell it.
func (k Kind) Plural() string {
	token := k.Token()
	switch {
	case strings.HasSuffix(token, "cy"):
		return strings.TrimSuffix(token, "y") + "ies"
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
