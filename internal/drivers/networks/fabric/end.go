package fabric

import (
	"errors"
	"fmt"
	"os"
)

// EndWithProcessVariable is set where the process has a mount namespace of its
// own, as in a pod, so that the networks that it has pinned there end with it.
const EndWithProcessVariable = "METALBUS_NETWORKS_END_WITH_PROCESS"

// Ender is a manager that would leave something on the machine if its networks vanished.
type Ender interface {
	// End removes that. It is called once the manager has stopped for good.
	End() error
}

// EndWithProcess is called as the process exits.
func EndWithProcess(managers []Manager) (err error) {
	for _, m := range managers {
		if ender, ok := m.Driver.(Ender); ok && os.Getenv(EndWithProcessVariable) != "" {
			if failure := ender.End(); failure != nil {
				err = errors.Join(err, fmt.Errorf("end the network manager %q: %w", m.Name, failure))
			}
		}
	}
	return err
}
