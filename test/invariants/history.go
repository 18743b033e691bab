package invariants

import (
	"encoding/json"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/eventcheck"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// history is the last state of every uid that the log has seen.
type history struct {
	last map[string]api.Object
	// hostsOf counts the hosts that each uid owns.
	hostsOf map[string]int
	// used marks the hosts that their owner has begun to install on.
	used map[string]bool
}

func replay(stored [][]byte, v *violations) *history {
	h := &history{last: map[string]api.Object{}, hostsOf: map[string]int{}, used: map[string]bool{}}
	for _, raw := range stored {
		var event events.Event
		err := eventcheck.Event(raw)
		if err == nil {
			err = json.Unmarshal(raw, &event)
		}
		var now api.Object
		if err == nil {
			now, err = event.Object()
		}
		if err != nil {
			v.add(7, "an event is not well formed: %v: %.200s", err, raw)
			continue
		}
		meta := now.Head().Metadata
		before := h.last[meta.UID]
		if before != nil && meta.Revision != before.Head().Metadata.Revision+1 {
			v.add(7, "%s went from revision %d to %d", resource.KeyOf(now), before.Head().Metadata.Revision, meta.Revision)
		}
		if before != nil && resource.Deleted(before) {
			v.add(5, "%s has an event after its deletion", resource.KeyOf(now))
		}
		h.last[meta.UID] = now
		switch now := now.(type) {
		case *api.Host:
			before, _ := before.(*api.Host)
			h.followHost(resource.Either(before, &api.Host{}), now, v)
		case *api.Instance:
			h.followInstance(now, v)
		}
	}
	return h
}

func ownerUID(h *api.Host) string { return resource.Either(h.Status.Owner, &api.Owner{}).UID }

func (h *history) followHost(before, now *api.Host, v *violations) {
	name, was, is := now.Metadata.Name, ownerUID(before), ownerUID(now)
	if was == is {
		return
	}
	if was != "" && is != "" {
		v.add(1, "host %s went straight from %s to %s", name, was, is)
	}
	if was != "" {
		h.hostsOf[was]--
		if h.used[name] && now.Status.Quarantine == nil && !resource.Deleted(now) && before.Status.Wipe != api.WipeConfirmed {
			v.add(2, "host %s was released by %s without a confirmed wipe", name, was)
		}
		delete(h.used, name)
	}
	if is != "" {
		h.hostsOf[is]++
		spares := 0
		if i, ok := h.last[is].(*api.Instance); ok && i.Status.Remediation != nil {
			spares = 1
		}
		if h.hostsOf[is] > 1+spares {
			v.add(1, "%s holds %d hosts", is, h.hostsOf[is])
		}
	}
}

func (h *history) followInstance(i *api.Instance, v *violations) {
	if install := i.Status.Install; install != nil && install.State != api.InstallPlanned && i.Status.Leaving == "" && !resource.Deleting(i) {
		h.used[i.Status.Host.Name] = true
	}
	if r := i.Status.Remediation; r != nil && r.Attempts > 0 && r.State == api.RemediationRequested {
		for _, o := range h.last {
			if p, ok := o.(*api.HealthPolicy); ok && !resource.Deleted(p) && p.Metadata.Name == r.Policy && p.Metadata.Generation == 1 && r.Attempts > max(p.Spec.RetryLimit, 1) {
				v.add(8, "%s is at attempt %d of %d", resource.KeyOf(i), r.Attempts, p.Spec.RetryLimit)
			}
		}
	}
}
