package metal3test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
)

// keepPower takes one pass to switch, and another to see that it has.
func (h *Host) keepPower(o *object) next {
	s, m := &o.Status, &h.machine
	held, hard := o.heldOff()
	want, hard := o.Spec.Online && !held, hard || s.ErrorCount > 0
	switch {
	case s.PoweredOn != m.On:
		if s.PoweredOn = m.On; s.ErrorType == powerError {
			s.clearError()
		}
		return again
	case !m.On && metav1.HasAnnotation(o.ObjectMeta, rebootKey):
		delete(o.Annotations, rebootKey)
		return again
	case m.On == want, !want && !hard && h.fault == IgnoreShutdown:
		return wait
	case h.fault == backendtest.FailPower || h.fault == backendtest.LoseBMC:
		s.fail(powerError, "the BMC did not carry out the command")
		return wait
	case want:
		h.boot()
	default:
		if m.On = false; hard {
			m.Cuts++
		}
		if h.onPowerOff != nil {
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

// write is Ironic's part of a deploy, which goes on without the controller.
func (h *Host) write() next {
	switch {
	case h.fault == backendtest.StallDeploy:
		return wait
	case strings.Trim(h.image.Checksum, "0") == "" && h.image.Checksum != "":
		h.lastError = "Error verifying image checksum: Image failed to verify against checksum"
	case h.fault == backendtest.FailDeploy:
		h.lastError = "Error writing to the device /dev/sda: Input/output error"
	case h.fault == RawImage && h.image.Format == "":
		h.lastError = "Writing image to device /dev/sda failed with exit code 1. stderr: qemu-img: Unknown driver 'gpt'"
	case h.fault == ForgetError:
		h.lastError = ""
	default:
		h.node, h.machine.Image = nodeActive, h.image.URL
		h.boot()
		return again
	}
	h.node, h.machine.On = nodeDeployFailed, false
	return again
}

// rootDisk gives the serial of the disk that the hints mean in this boot. The
// kernel finds the disks in another order each time.
func (h *Host) rootDisk(hints map[string]string) string {
	for n, d := range h.disks {
		kernelName := fmt.Sprintf("/dev/sd%c", 'a'+(n+h.machine.Deploys)%len(h.disks))
		if hints["serialNumber"] == d.Serial || slices.Contains([]string{kernelName, d.Path}, hints["deviceName"]) && hints["deviceName"] != "" {
			return d.Serial
		}
	}
	return ""
}

func (h *Host) readDrive(ctx context.Context, o *object) (map[string]string, error) {
	network := o.Spec.NetworkData
	if network == nil && o.Spec.SiteNetworkData != "" {
		network = &reference{Name: o.Spec.SiteNetworkData}
	}
	drive := map[string]string{}
	// The Secret's metadata is laid over this.
	metadata := map[string]any{
		"uuid": o.UID, "metal3-namespace": o.Namespace, "metal3-name": o.Name, "name": o.Name, "local-hostname": o.Name, "local_hostname": o.Name,
	}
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
	if err := yaml.Unmarshal([]byte(drive["metaData"]), &metadata); err != nil {
		return nil, err
	}
	text, err := json.Marshal(metadata)
	drive["metaData"] = string(text)
	return drive, err
}
