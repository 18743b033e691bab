package metal3test

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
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
	if apierrors.IsNotFound(err) {
		return false, nil
	}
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
	if !reflect.DeepEqual(before.ObjectMeta, o.ObjectMeta) {
		raw.SetAnnotations(o.Annotations)
		raw.SetFinalizers(o.Finalizers)
		_, err = client.Update(ctx, raw, metav1.UpdateOptions{})
		return true, err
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
	// The cleaning mode goes to Ironic before all else, which refuses it during a deploy.
	if cleans := o.Spec.Cleaning != "disabled"; h.node != nodeDeploying {
		h.cleans = cleans
	} else if h.cleans != cleans {
		return h.write(), nil
	}
	switch {
	case *state == "" && o.Spec.BMC.Credentials != "", *state == "registering":
		return h.register(ctx, o)
	case *state == "inspecting":
		return h.inspect(ctx, o)
	case *state == "available" && metav1.HasAnnotation(o.ObjectMeta, inspectKey) && o.Annotations[inspectKey] == "":
		*state = "inspecting"
		s.begin("inspect")
	case *state == "":
		*state, s.Provisioning.ID, s.OperationalStatus = "available", h.NodeID, "OK"
		s.begin("register")
	case *state == "preparing":
		if *state, s.Provisioning.RootHints, s.ErrorCount = "available", o.rootHints(), 0; len(o.Spec.RAID.Software) > 0 {
			h.machine.Wipes++
		}
	case *state == "available" && o.DeletionTimestamp != nil:
		h.machine.On, o.Finalizers = false, nil
	case *state == "available" && !reflect.DeepEqual(s.Provisioning.RootHints, o.rootHints()):
		*state = "preparing"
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
	s.begin("provision")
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
		h.node, h.image, m.Drive, m.On, m.Image, m.Root = nodeDeploying, *image, drive, true, "", h.rootDisk(s.Provisioning.RootHints)
		m.Deploys++
	case h.node == nodeDeploying:
		return h.write(), nil
	case h.node == nodeDeployFailed && h.lastError == "":
		return wait, nil
	case h.node == nodeDeployFailed:
		s.fail(provisioningError, fmt.Sprintf("Image provisioning failed (url: %s, checksum: %s): %s", image.URL, image.Checksum, h.lastError))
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
		if metav1.HasAnnotation(o.ObjectMeta, rebootKey) {
			delete(o.Annotations, rebootKey)
			return again
		}
		s.Provisioning.State, s.Provisioning.Image, s.Provisioning.RootHints, s.ErrorCount = "available", Image{}, nil, 0
		return again
	case nodeCleanFailed:
		if s.ErrorType != provisioningError {
			s.fail(provisioningError, "Cleaning failed: the step erase_devices_metadata failed")
			return wait
		}
		// Ending the maintenance clears the error, so the next pass reports it again.
		if !h.maintenance {
			h.node = nodeCleaning
		}
		h.maintenance = false
	case nodeCleaning:
		if h.fault == backendtest.FailWipe {
			h.node, h.maintenance = nodeCleanFailed, true
			break
		}
		// With fast_track the ramdisk goes on running.
		h.node, m.Image, m.On = nodeAvailable, "", true
		m.Wipes++
	case nodeDeleting:
		h.node = nodeAvailable
	default:
		if h.node, m.On = nodeCleaning, false; !h.cleans {
			h.node = nodeDeleting
		}
	}
	s.clearError()
	return again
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
