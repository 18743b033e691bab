package hardware

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Drives are the serial numbers of each machine's disks, which are of one size.
var Drives = [...]string{"SIM-A", "SIM-B"}

// DriveSize is in bytes.
const DriveSize = 480 << 30

// Disk is what a deploy has left since the last wipe.
type Disk struct {
	// Instance is the instance_uuid of that deploy.
	Instance    string          `json:"instance,omitempty"`
	Image       string          `json:"image,omitempty"`
	ConfigDrive json.RawMessage `json:"configDrive,omitempty"`
	// Drive is the one of Drives that was written.
	Drive string `json:"drive,omitempty"`
	// Damaged is true after a write that failed.
	Damaged bool `json:"damaged,omitempty"`
}

func (d Disk) networkData() []byte {
	var drive struct {
		NetworkData json.RawMessage `json:"network_data"`
	}
	if json.Unmarshal(d.ConfigDrive, &drive) != nil {
		return nil // no drive, or a ready-made image of one
	}
	return drive.NetworkData
}

// Remains gives the instances whose data is on any drive that is in the machine.
func (m *Machine) Remains() (all []string) {
	for drive, marks := range m.Marks {
		if m.hasDrive(drive) {
			all = append(all, marks...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

func (m *Machine) mark(drive int, instance string) {
	if instance != "" && m.hasDrive(drive) && !slices.Contains(m.Marks[drive], instance) {
		m.Marks[drive] = append(slices.Clip(m.Marks[drive]), instance)
	}
}

// BeginDeploy counts an attempt.
func (m *Machine) BeginDeploy(by Actor) {
	m.Deploys++
	m.record(by, Deploy)
	m.save()
}

// Write is what the agent is told to write, and how.
type Write struct {
	Disk
	// Format is empty if the agent has to find it out.
	Format string
	// Renamed is true if the image is not under the name that its checksum file has.
	Renamed bool
}

// WriteImage ends a deploy, or fails in the agent's words. Without w.Drive it
// takes the drive that the kernel found first, which changes from boot to boot.
func (m *Machine) WriteImage(by Actor, w Write) error {
	drive := slices.Index(Drives[:], w.Drive)
	if w.Drive == "" {
		if drive = (m.AgentBoots + 1) % len(Drives); !m.hasDrive(drive) {
			drive = (drive + 1) % len(Drives)
		}
	}
	if drive < 0 || !m.hasDrive(drive) {
		return fmt.Errorf("No suitable device was found for deployment using these hints {'serial': '%s'}", w.Drive) //nolint:staticcheck // the agent's words
	}
	text := m.writeError(w)
	m.Disk = w.Disk
	m.Disk.Drive, m.Disk.Damaged = Drives[drive], text != ""
	m.mark(drive, by.owner())
	m.save()
	if text != "" {
		return errors.New(text)
	}
	return nil
}

// writeError plays the image by the words in its URL.
func (m *Machine) writeError(w Write) string {
	const failed = "Writing image to device /dev/sda failed with exit code 1. stdout: . stderr: qemu-img: "
	switch {
	case w.Renamed:
		return "Download of image SHA256SUMS failed: Checksum file does not contain name mirrored"
	case strings.Contains(w.Image, "corrupt"):
		return "Image failed to verify against checksum. location: /tmp/image; image ID: image; image checksum: ab; verification checksum: cd"
	case strings.Contains(w.Image, "raw") && w.Format == "":
		return failed + "Could not open '/tmp/image': Unknown driver 'gpt'"
	case strings.Contains(w.Image, "huge"):
		return failed + "/dev/sda: error while converting host_device: Cannot grow device files"
	case m.Fault == FailDeploy:
		return failed + "error while writing at byte 0: Input/output error"
	}
	return ""
}

// Erase runs a cleaning's steps. Only erase_devices removes data; without their
// metadata the disks merely no longer boot.
func (m *Machine) Erase(by Actor, steps []string) error {
	whole := slices.Contains(steps, "deploy.erase_devices")
	switch {
	case !whole && !slices.Contains(steps, "deploy.erase_devices_metadata"):
		return nil
	case m.Fault == FailWipe:
		m.record(by, WipeFailed)
		return errors.New("Unable to erase block device /dev/sda: device is unsupported.") //nolint:staticcheck // the agent's words
	case whole:
		for drive := range Drives {
			if m.hasDrive(drive) {
				m.Marks[drive] = nil
			}
		}
	}
	m.Wipes++
	m.recordAs(&Action{Actor: by, Kind: Wipe, Steps: steps})
	m.Disk = Disk{}
	m.save()
	return nil
}
