package networking

import (
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// What each loop may change. status.jobs is written by jobs.Show alone.
var (
	classWrites      = eventlog.Writes{Fields: []string{"status.capabilities"}, Conditions: []string{api.ConditionIsolated}}
	driftWrites      = eventlog.Writes{Conditions: []string{api.ConditionDriftFound}}
	networkWrites    = eventlog.Writes{Fields: []string{"status.networkClass", "status.ipv6CIDR", "status.ipv6Pool"}, Conditions: []string{api.ConditionIsolated}}
	subnetWrites     = eventlog.Writes{Fields: []string{"status.gateway", "status.ipv6CIDR", "status.ipv6Gateway", "status.dnsServers", "status.domain"}, Conditions: []string{api.ConditionIsolated}}
	groupWrites      = eventlog.Writes{Conditions: []string{api.ConditionEnforced}}
	poolWrites       = eventlog.Writes{Fields: []string{"status.networkClass", "status.total", "status.allocated", "status.available", "status.ipv6Total", "status.ipv6Allocated"}}
	addressWrites    = eventlog.Writes{Fields: []string{"status.pool", "status.address", "status.usedBy"}}
	forwardingWrites = eventlog.Writes{Fields: []string{"status.externalAddress", "status.targetAddress"}}
	natWrites        = eventlog.Writes{Fields: []string{"status.externalAddress"}}
	hostWrites       = eventlog.Writes{Fields: []string{"status.wired"}, Conditions: []string{api.ConditionWired}}
	automaticWrites  = eventlog.Writes{Conditions: []string{api.ConditionExternalAddressReady}}
	instanceWrites   = eventlog.Writes{
		// An attachment's address is ip-discovery's, and moves with it when others come and go.
		Fields: []string{"status.wiring", "status.externalAddress", "status.networkAttachments", "status.attachmentsDeferred"},
		// The last only during a deletion, when the automatic address's loop has stopped.
		Conditions: []string{api.ConditionNetworkAttachmentsReady, api.ConditionAttachmentsChanged, api.ConditionExternallyReachable, api.ConditionExternalAddressReady},
	}
)
