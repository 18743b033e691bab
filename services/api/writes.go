package api

import (
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

var (
	// desiredState is written by requests, and for the resources that the service
	// makes itself. A new resource may be held from its first event.
	desiredState = eventlog.Writes{Fields: []string{"metadata", "spec", "status.heldBy", "status.account"}}
	tenantWrites = eventlog.Writes{Conditions: []string{member.ConditionCreated, member.ConditionDefaults, api.ConditionAccountCurrent}}
	// A Secret's loop writes only its summary and its hold.
	secretWrites = eventlog.Writes{}
)
