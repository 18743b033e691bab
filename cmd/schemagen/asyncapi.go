package main

import (
	"maps"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/action"
	"github.com/metalbus/metalbus/pkg/api"
)

type object = map[string]any

func ref(target string) object { return object{"$ref": target} }

func message(contentType, summary, path string) object {
	return object{"contentType": contentType, "summary": summary, "payload": ref(path)}
}

// document collects channels, and what Metalbus does on each.
type document struct{ channels, operations object }

func (d document) add(id, action, address, description string, parameters, messages object) object {
	var refs []object
	for _, name := range slices.Sorted(maps.Keys(messages)) {
		refs = append(refs, ref("#/channels/"+id+"/messages/"+name))
	}
	operation := object{"action": action, "channel": ref("#/channels/" + id), "messages": refs}
	d.channels[id] = object{"address": address, "description": description, "parameters": parameters, "messages": messages}
	d.operations[id] = operation
	return operation
}

func asyncAPI() object {
	d := document{channels: object{}, operations: object{}}
	tenant, name := ref("#/components/parameters/tenant"), ref("#/components/parameters/name")
	deletion := message(events.ContentType, "Delete the resource.", deletionPath)
	patch := message(events.ContentType, "Change some fields of the resource.", patchPath)
	act := message(events.ContentType, "Act on the resource.", actionPath)
	operatorMessages := object{"deletionRequested": deletion, "patchRequested": patch, "actionRequested": act}
	var tokens []string
	for _, kind := range api.Kinds() {
		token, parameters := kind.Token(), object{"tenant": tenant, "name": name}
		request := message(events.ContentType, "Create or update the resource.", requestPath(kind))
		tokens, operatorMessages[token+"Requested"] = append(tokens, token), request
		messages := object{"requested": request, "patchRequested": patch, "deletionRequested": deletion}
		if len(action.Of(kind)) > 0 {
			messages["actionRequested"] = act
		}
		d.add(token+"Requests", "receive", events.RequestSubject("{tenant}", token, "{name}"),
			"Requests for the kind "+kind.Name+", as structured or binary CloudEvents. They are stored until they are handled.",
			parameters, messages)
		d.add(token+"Status", "send", events.StatusSubject("{tenant}", token, "{name}"), "Live events of the kind "+kind.Name+".",
			parameters, object{"status": message(events.ContentType, "The resource after a change.", statusPath(kind))})
	}
	d.add("operatorRequests", "receive", events.OperatorSubject("{tenant}", "{kind}", "{name}"), "The operator's requests on a tenant's behalf.",
		object{"tenant": tenant, "name": name, "kind": object{"enum": tokens}}, operatorMessages)
	d.add("outcomes", "send", events.OutcomeSubject("{tenant}", "{key}"), "The outcome of each request.",
		object{"tenant": tenant, "key": object{"description": "A digest of the request's source and id, which the data repeats."}},
		object{"outcome": message(events.ContentType, "The request was accepted or rejected.", outcomePath)})
	queries := []events.Query{events.QueryGet, events.QueryList, events.QueryReplay, events.QueryOutcome, events.QueryCheck, events.QueryFindings, events.QueryCapacity, events.QueryQuota}
	queries = append(queries, events.QueryAudit, events.QueryVerify, events.QueryUsage)
	queries = append(queries, events.QueryConsole, events.QueryConsoleInput, events.QueryConsoleLog)
	query := d.add("queries", "receive", events.QuerySubject("{tenant}", "{query}"), "Queries, by request and reply, in plain JSON.",
		object{"tenant": tenant, "query": object{"enum": queries}},
		object{"question": message("application/json", "What to get, list, replay or check.", questionPath)})
	query["reply"] = object{"channel": ref("#/channels/answers"), "messages": []object{ref("#/channels/answers/messages/answer")}}
	d.channels["answers"] = object{
		"address": nil, "description": "The reply subject of a query.",
		"messages": object{"answer": message("application/json", "The answer, or an error.", answerPath)},
	}
	return object{
		"asyncapi": "3.0.0",
		"info": object{
			"title": "Metalbus", "version": api.Version, "license": object{"name": "Apache-2.0"},
			"description": "A bare-metal cloud driven by events, over NATS. Actions are those of Metalbus: it receives requests and sends status.",
		},
		"channels": d.channels, "operations": d.operations,
		"components": object{"parameters": object{
			"tenant": object{"description": "The tenant, or " + api.Fleet + " for the operator's kinds."},
			"name":   object{"description": "The resource's name, a DNS label."},
		}},
	}
}
