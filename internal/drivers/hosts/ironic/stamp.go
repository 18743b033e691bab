package ironic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	stampKey  = "metalbus"
	stampPath = "/extra/" + stampKey
	// signatureKey is beside the stamp in extra, so that it outlasts a release.
	signatureKey = "metalbus_signature"
)

// stamp is kept in a node's extra, which outlasts an undeploy.
type stamp struct {
	api.Owner
	// AutomatedClean is the node's setting from before the claim.
	AutomatedClean *bool `json:"automatedClean,omitempty"`
	// Inherited is the instance_uuid that the node had when it was adopted.
	Inherited string `json:"inherited,omitempty"`
	// Swapping is true between the two patches that change instance_uuid.
	Swapping bool            `json:"swapping,omitempty"`
	Deploy   *mark           `json:"deploy,omitempty"`
	Wipe     *mark           `json:"wipe,omitempty"`
	Inspect  *inspectionMark `json:"inspect,omitempty"`
	// Check is the last dry run of a reinstall.
	Check *check `json:"check,omitempty"`
	// NodeHint is the root device hint that the node's properties had at the first install.
	NodeHint hint `json:"nodeHint,omitzero"`
	// Rescue is the last start of a rescue system, until the rescue has ended.
	Rescue *rescueMark `json:"rescue,omitempty"`
	// Pristine is true until the host is powered on, or a deploy that booted it is repeated.
	Pristine bool `json:"pristine,omitempty"`
	// Added are the paths of the node's settings that we added, and take off again.
	Added []string `json:"added,omitempty"`
}

// mark is written before a deploy or wipe is asked for. Comparing the node
// with it tells whether the request was made.
type mark struct {
	// Number is the deploy's serial or the wipe's attempt.
	Number int64 `json:"number"`
	// From and Since are the node's state, and when it came into it.
	From  string `json:"from"`
	Since string `json:"since,omitempty"`
	Done  bool   `json:"done,omitempty"`
	// Failure is kept here, since Ironic forgets last_error at its next power sync.
	Failure *backend.Failure `json:"failure,omitempty"`
	// Agent is Ironic's trace of the agent's last call before the work began, or
	// for a deploy that is done, at its end.
	Agent string `json:"agent,omitempty"`

	// Again is true for a deploy that follows a finished one, and a wipe that follows a failed one.
	Again bool `json:"again,omitempty"`

	// Adopted is true for a deploy that stands for a system which someone else has installed.
	Adopted bool `json:"adopted,omitempty"`

	// Remedy is what a deploy's second try does differently.
	Remedy remedy `json:"remedy,omitempty"`

	// Steps are those of the manual cleaning that a wipe asks for.
	Steps []string `json:"steps,omitempty"`
	// Erased is the evidence, once a wipe's cleaning has ended well.
	Erased *api.Erasure `json:"erased,omitempty"`
}

// installed is true if a deploy has ever finished for this owner, and no wipe followed.
func (s *stamp) installed() bool {
	m := s.Deploy
	return m != nil && s.Wipe == nil && (m.Done || m.Again || m.From == stateActive)
}

// unused is true if the owner's only deploys failed before an agent could write anything.
func (s *stamp) unused() bool {
	return s.Pristine && s.Wipe == nil && s.Deploy != nil && s.Deploy.Failure != nil && s.Deploy.Failure.Untouched
}

// add sets path, and notes that it is ours to remove.
func (s *stamp) add(path string, value any) edit {
	if !slices.Contains(s.Added, path) {
		s.Added = append(s.Added, path)
	}
	return set(path, value)
}

func (n *node) mark(number int64) *mark {
	return &mark{Number: number, From: n.State, Since: n.StateSince}
}

func (m *mark) is(number int64) bool { return m != nil && m.Number == number }

// left is true if the node has left the marked state, even if it is back in it.
func (n *node) left(m *mark) bool { return n.State != m.From || n.StateSince != m.Since }

// stamp returns a copy of the node's stamp, or nil if it has none that can be read.
func (n *node) stamp() *stamp {
	var s stamp
	if raw := n.Extra[stampKey]; raw == nil || jsonv2.Unmarshal(raw, &s, lenient) != nil || s.UID == "" {
		return nil
	}
	return &s
}

// standIn is the instance_uuid for a node whose owner needs its uid for another
// node, as in a replacement: Ironic allows each value once.
func (n *node) standIn(uid string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte("metalbus:"+uid+"/"+n.UUID)).String()
}

// heldFor is true if the node's instance_uuid is that owner's.
func (n *node) heldFor(uid string) bool {
	if n.InstanceUUID == "" || n.InstanceUUID == uid || n.InstanceUUID == n.standIn(uid) {
		return n.InstanceUUID != ""
	}
	s := n.stamp()
	return s != nil && s.UID == uid && s.Inherited == n.InstanceUUID
}

// foreign is true if someone else holds the node. Ironic deploys a node without
// an instance_uuid too, so a deploy that is not marked as ours counts.
func (n *node) foreign() bool {
	s := n.stamp()
	if s == nil {
		_, unreadable := n.Extra[stampKey]
		return unreadable || n.InstanceUUID != "" || n.deployed()
	}
	if n.InstanceUUID != "" && !n.heldFor(s.UID) {
		return true
	}
	return n.deployed() && (s.Deploy == nil || n.lostInstanceUUID(s))
}

// lostInstanceUUID is true if instance_uuid is gone and we did not remove it. An
// undeploy does that.
func (n *node) lostInstanceUUID(s *stamp) bool { return n.InstanceUUID == "" && !s.Swapping }

// stampOf returns the stamp if the node is the owner's, or else ErrNotOurs.
func (n *node) stampOf(owner api.Owner) (*stamp, error) {
	if s := n.stamp(); s != nil && s.UID == owner.UID && !n.foreign() {
		return s, nil
	}
	return nil, fmt.Errorf("node %s: %w", n.UUID, backend.ErrNotOurs)
}

func (d *Driver) readOwned(ctx context.Context, id string, owner api.Owner) (*node, *stamp, error) {
	n, err := d.read(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	s, err := n.stampOf(owner)
	return n, s, err
}

// restamp saves s with the edits. Setting instance_uuid again makes Ironic
// refuse the whole patch if someone else has taken the node since it was read.
func (d *Driver) restamp(ctx context.Context, n *node, s *stamp, edits ...edit) (*node, error) {
	value := n.InstanceUUID
	if value == "" && s.Swapping {
		value = n.standIn(s.UID)
	}
	return d.stampAs(ctx, n, s, value, edits)
}

func (d *Driver) stampAs(ctx context.Context, n *node, s *stamp, instanceUUID string, edits []edit) (*node, error) {
	s.Swapping = false
	edits = append(edits, set(stampPath, s))
	if instanceUUID != "" {
		edits = append(edits, set("/instance_uuid", instanceUUID))
	}
	return d.patch(ctx, n.UUID, edits)
}

// vacate removes instance_uuid, since Ironic does not change it in one patch.
func (d *Driver) vacate(ctx context.Context, n *node, s *stamp) (*node, error) {
	s.Swapping = true
	return d.patch(ctx, n.UUID, []edit{remove("/instance_uuid"), set(stampPath, s)})
}

// occupy is restamp that also gives the node an instance_uuid if it has none.
func (d *Driver) occupy(ctx context.Context, n *node, s *stamp, edits ...edit) (*node, error) {
	after, err := d.stampAs(ctx, n, s, cmp.Or(n.InstanceUUID, s.UID), edits)
	if errors.Is(err, errUIDInUse) {
		return d.stampAs(ctx, n, s, n.standIn(s.UID), edits)
	}
	return after, err
}

// giveUp records f in m, a mark of s, and returns it. The failure stands even
// if it cannot be recorded: the next call then finds it again.
func (d *Driver) giveUp(ctx context.Context, n *node, s *stamp, m *mark, f *backend.Failure, edits ...edit) error {
	m.Failure = f
	if n.State == stateActive {
		edits = append(edits, set("/protected", true))
	}
	_, err := d.restamp(ctx, n, s, edits...)
	if errors.Is(err, backend.ErrNotOurs) {
		return err
	}
	return f
}
