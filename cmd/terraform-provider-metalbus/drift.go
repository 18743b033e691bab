package main

import (
	"reflect"
	"strings"

	"github.com/metalbus/metalbus/pkg/client"
)

// digestMark opens what stands in the state for secret text that Terraform did not send.
const digestMark = "metalbus-digest:"

// declared gives the part of a resource that a configuration declares.
func declared(r client.Resource) object {
	all := as[object](plain(r.JSON))
	return object{"labels": as[object](all["metadata"])["labels"], "spec": markDigests(all["spec"])}
}

// markDigests puts each digest in the place of the text that it stands for.
func markDigests(value any) any {
	fields := as[object](value)
	for name, inner := range fields {
		if text, isDigest := strings.CutSuffix(name, "Digest"); isDigest && fields[text] == nil {
			delete(fields, name)
			fields[text] = digestMark + as[string](inner)
		} else if name == "dataDigests" {
			delete(fields, name)
			for key, digest := range as[object](inner) {
				as[object](inner)[key] = digestMark + as[string](digest)
			}
			fields["data"] = inner
		} else if name == "instance" {
			markDigests(inner)
		}
	}
	return value
}

// restoreDigests undoes that in a request, which has marks where changes are ignored.
func restoreDigests(spec object) {
	for _, name := range []string{"userData", "networkData"} {
		if digest, marked := strings.CutPrefix(as[string](spec[name]), digestMark); marked {
			delete(spec, name)
			spec[name+"Digest"] = digest
		}
	}
	data, digests := as[object](spec["data"]), object{}
	for key, text := range data {
		if digest, marked := strings.CutPrefix(as[string](text), digestMark); marked {
			delete(data, key)
			digests[key], spec["dataDigests"] = digest, digests
		}
	}
	if member := as[object](spec["instance"]); member != nil {
		restoreDigests(member)
	}
}

// refreshed brings into state what has changed between two readings of the resource. All
// else stays as the configuration spelt it, so neither a default nor a spelling is drift.
func refreshed(state, before, now any) any {
	if reflect.DeepEqual(before, now) {
		return state
	}
	switch now := now.(type) {
	case object:
		all := object{}
		for _, names := range []object{now, as[object](state)} {
			for name := range names {
				if value := refreshed(as[object](state)[name], as[object](before)[name], now[name]); value != nil {
					all[name] = value
				}
			}
		}
		if state != nil {
			return all
		}
	case []any:
		if len(now) == len(as[[]any](before)) && len(now) == len(as[[]any](state)) {
			all := make([]any, len(now))
			for i := range now {
				all[i] = refreshed(itemOf(state, i), itemOf(before, i), now[i])
			}
			return all
		}
	}
	return now
}
