package ironicapi

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/internal/sim/hardware"
)

// hintedDrive gives the serial that a node's root device hint asks for, one that no drive
// has if none fits, or "" if the kernel's order decides. The drives differ only in their
// serials: each is a solid-state disk of the model SSD, with no WWN or path.
func hintedDrive(n *row) string {
	hint := n.Fields.object("instance_info").object("root_device")
	if len(hint) == 0 {
		hint = n.Fields.object("properties").object("root_device")
	}
	for key, value := range hint {
		text, fits := strings.ToLower(fmt.Sprint(value)), false
		switch key {
		case "serial":
			continue
		case "name":
			fits = text == "/dev/sda" || text == "/dev/sdb"
		case "model":
			part, within := strings.CutPrefix(text, "<in> ")
			fits = text == "ssd" || within && strings.Contains("ssd", part)
		case "rotational":
			fits = text == "false"
		case "size":
			gib, err := strconv.Atoi(strings.TrimLeft(text, ">= "))
			const has = hardware.DriveSize >> 30
			fits = err == nil && (gib == has && !strings.HasPrefix(text, "> ") || gib < has && text[0] == '>')
		}
		if !fits {
			return "none"
		}
	}
	return strings.ToUpper(hint.text("serial"))
}
