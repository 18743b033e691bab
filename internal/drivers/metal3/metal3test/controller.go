package metal3test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/backend/backendtest"
)

// retryLimit is how often one image may fail in a row.
const retryLimit = 5

// nodeState is the host's state in Ironic. It changes before the status is saved,
// and stays changed if that meets a conflict.
type nodeState int

const (
	nodeAvailable nodeState = iota
	nodeDeploying
	nodeDeployFailed
	nodeActive
	nodeCleaning
	nodeDeleting
	nodeCleanFailed
)

// next is what follows a pass. A back-off never ends by itself: a change to the
// host ends it, as in Metal3, and so does Settle.
type next bool

const (
	again next = true
	wait  next = false
)

// pass is one reconciliation.
func (h *Host) pass(ctx context.Context) (bool, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	client := h.cluster.in(hostResource)
	raw, err := client.Get(ctx, h.Name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	var o, before object
	if err := errors.Join(convert(raw, &o), convert(raw, &before)); err != nil {
		return false, err
	}
	if metav1.HasAnnotation(o.ObjectMeta, pausedKey) || h.frozen != nil && h.frozen(o.Status) {
		return false, nil
	}
	then, err := h.step(ctx, &o)
	if err != nil {
		return false, err
	}
	h.setConditions(&o.Status)
	// The reset of the fail count is saved only along with another change.
	before.Status.FailCount, before.Status.LastAttemptedImage = o.Status.FailCount, o.Status.LastAttemptedImage
	if reflect.DeepEqual(before.Status, o.Status) && o.Spec.Image == nil {
		return bool(then), nil
	}
	if err := convert(o, raw); err != nil {
		return false, err
	}
	_, err = client.UpdateStatus(ctx, raw, metav1.UpdateOptions{FieldValidation: "Strict"})
	return bool(then), err
}

func (h *Host) step(ctx context.Context, o *object) (next, error) {
	s := &o.Status
	state := &s.Provisioning.State
	switch {
	case *state == "":
		*state, s.Provisioning.ID, s.OperationalStatus = "available", h.NodeID, "OK"
	case metav1.HasAnnotation(o.ObjectMeta, detachedKey) && (*state == "available" || *state == "provisioned"):
		s.OperationalStatus = "detached"
		return wait, nil
	case s.OperationalStatus == "detached":
		s.OperationalStatus = "OK"
	case *state == "available":
		return h.whileAvailable(o), nil
	case *state == "provisioning" && s.ErrorType != "":
		s.FailCount++
		*state = "deprovisioning"
	case *state == "deprovisioning":
		return h.deprovision(o), nil
	case o.cancelled():
		*state = "deprovisioning"
	case *state == "provisioning":
		return h.provision(ctx, o)
	default:
		return h.keepPower(o), nil
	}
	return again, nil
}

func (h *Host) whileAvailable(o *object) next {
	s := &o.Status
	if o.Spec.Image == nil && s.FailCount > 0 {
		s.FailCount, s.LastAttemptedImage = 0, nil
	}
	if o.Spec.Image == nil || !o.Spec.Online {
		return h.keepPower(o)
	}
	if !reflect.DeepEqual(o.Spec.Image, s.LastAttemptedImage) {
		s.FailCount = 0
	}
	if s.FailCount >= retryLimit {
		s.fail(provisioningError, "the retry limit is reached")
		return wait
	}
	s.clearError()
	s.Provisioning.State = "provisioning"
	return again
}

// provision leaves status.poweredOn as it is.
func (h *Host) provision(ctx context.Context, o *object) (next, error) {
	s, m, image := &o.Status, &h.machine, o.Spec.Image
	s.LastAttemptedImage = image
	switch {
	case h.node == nodeAvailable && h.fault == RefuseImage:
		s.fail(provisioningError, "host validation error: Validation of image href "+image.URL+" failed: 404")
		return wait, nil
	case h.node == nodeAvailable:
		drive, err := h.readDrive(ctx, o)
		if err != nil {
			return wait, err // it is retried, and the status says nothing
		}
		h.node, m.Drive, m.On, m.Image = nodeDeploying, drive, true, ""
		m.Deploys++
	case h.node == nodeDeploying && h.fault == backendtest.StallDeploy:
		return wait, nil
	case h.node == nodeDeploying && h.fault == backendtest.FailDeploy:
		h.node, m.On = nodeDeployFailed, false
	case h.node == nodeDeploying:
		h.node, m.Image = nodeActive, image.URL
		h.boot()
	case h.node == nodeDeployFailed:
		s.fail(provisioningError, fmt.Sprintf("Image provisioning failed (url: %s, checksum: %s): Error writing to the device /dev/sda", image.URL, image.Checksum))
		return wait, nil
	default:
		s.Provisioning.State, s.Provisioning.Image, s.ErrorCount, s.FailCount = "provisioned", *image, 0, 0
	}
	return again, nil
}

func (h *Host) deprovision(o *object) next {
	s, m := &o.Status, &h.machine
	switch h.node {
	case nodeAvailable:
		s.Provisioning.State, s.Provisioning.Image, s.ErrorCount = "available", Image{}, 0
		return again
	case nodeCleanFailed:
		if s.ErrorType != provisioningError {
			s.fail(provisioningError, "Cleaning failed: the step erase_devices_metadata failed")
			return wait
		}
		h.node = nodeCleaning
	case nodeCleaning:
		if h.node = nodeCleanFailed; h.fault != backendtest.FailWipe {
			h.node, m.Image = nodeAvailable, ""
			m.Wipes++
		}
	case nodeDeleting:
		h.node = nodeAvailable
	default:
		if h.node, m.On = nodeCleaning, false; o.Spec.Cleaning == "disabled" {
			h.node = nodeDeleting
		}
	}
	s.clearError()
	return again
}

// keepPower takes one pass to switch, and another to see that it has.
func (h *Host) keepPower(o *object) next {
	s, m := &o.Status, &h.machine
	want := o.Spec.Online && !o.heldOff()
	switch {
	case s.PoweredOn != m.On:
		if s.PoweredOn = m.On; s.ErrorType == powerError {
			s.clearError()
		}
		return again
	case m.On == want:
		return wait
	case h.fault == backendtest.FailPower || h.fault == backendtest.LoseBMC:
		s.fail(powerError, "the BMC did not carry out the command")
		return wait
	case want:
		h.boot()
	default:
		if m.On = false; h.onPowerOff != nil {
			h.onPowerOff()
		}
	}
	s.clearError()
	return again
}

func (h *Host) boot() {
	h.machine.On = true
	h.machine.Boots++
	if h.onBoot != nil {
		h.onBoot()
	}
}

func (h *Host) readDrive(ctx context.Context, o *object) (map[string]string, error) {
	network := o.Spec.NetworkData
	if network == nil && o.Spec.SiteNetworkData != "" {
		network = &reference{Name: o.Spec.SiteNetworkData}
	}
	drive := map[string]string{}
	for key, ref := range map[string]*reference{"userData": o.Spec.UserData, "metaData": o.Spec.MetaData, "networkData": network} {
		if ref == nil {
			continue
		}
		secret, err := h.cluster.in(secretResource).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		encoded, found, _ := unstructured.NestedString(secret.Object, "data", key)
		if !found {
			encoded, found, _ = unstructured.NestedString(secret.Object, "data", "value")
		}
		value, err := base64.StdEncoding.DecodeString(encoded)
		if err == nil && key != "userData" {
			err = yaml.Unmarshal(value, &map[string]any{})
		}
		if err != nil || !found && key != "networkData" {
			return nil, errors.Join(fmt.Errorf("the Secret %s has no usable %s", ref.Name, key), err)
		}
		drive[key] = string(value)
	}
	return drive, nil
}

func (h *Host) setConditions(s *Status) {
	set := func(kind string, status metav1.ConditionStatus, reason string) {
		meta.SetStatusCondition(&s.Conditions, metav1.Condition{Type: kind, Status: status, Reason: reason})
	}
	if h.fault == backendtest.LoseBMC {
		set("Manageable", metav1.ConditionFalse, "PowerFailure")
	} else {
		set("Manageable", metav1.ConditionTrue, "Manageable")
	}
	switch h.health {
	case "", "OK":
		set("Healthy", metav1.ConditionTrue, "Healthy")
	case "Warning":
		set("Healthy", metav1.ConditionFalse, "Warning")
	case "Critical":
		set("Healthy", metav1.ConditionFalse, "CriticalError")
	default:
		set("Healthy", metav1.ConditionUnknown, "Unknown")
	}
}
