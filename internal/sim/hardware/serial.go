package hardware

import (
	"fmt"
	"strings"
)

// keptBytes is how much output the BMC replays to whoever connects next, as some do.
const keptBytes = 256

// serialPort is not stored: a rack that restarts has dropped its connections anyway.
type serialPort struct {
	terminal func(text string)
	kept     string
	typed    string
}

// Connect gives the serial port's output to terminal, which must not block, in place of the last one.
func (m *Machine) Connect(terminal func(text string)) {
	m.serial.terminal = terminal
	terminal(m.serial.kept)
}

func (m *Machine) print(format string, args ...any) {
	text := strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\r\n")
	kept := m.serial.kept + text
	m.serial.kept = kept[max(0, len(kept)-keptBytes):]
	if m.serial.terminal != nil {
		m.serial.terminal(text)
	}
}

// printStart plays what Running prints when it has been powered on.
func (m *Machine) printStart() {
	m.serial.typed = ""
	m.print("\nSimulated BIOS on %s\nBMC IP: 192.0.2.%d\n", m.Name, m.Number%254+1)
	switch m.Running {
	case Firmware:
		m.print("No bootable device.\n")
	case Agent:
		m.print("Booting from the network\nironic-python-agent has started\n")
	case System:
		m.print("Booting from the disk\nThis is a simulated system. Its shell knows echo.\n")
	}
	m.print("%s# ", m.Running)
}

// Type plays a shell that knows echo, in whatever runs.
func (m *Machine) Type(key byte) {
	switch line := m.serial.typed; {
	case m.Running == "":
	case key == '\r' || key == '\n':
		m.serial.typed = ""
		m.record(Actor{}, Typed)
		if text, isEcho := strings.CutPrefix(line, "echo "); isEcho {
			m.print("\n%s", text)
		} else if line != "" {
			m.print("\n%s: not found", line)
		}
		m.print("\n%s# ", m.Running)
	case key == '\x7f' && line != "":
		m.serial.typed = line[:len(line)-1]
		m.print("\b \b")
	case key >= ' ' && key != '\x7f' && len(line) < 4096:
		m.serial.typed += string([]byte{key})
		m.print("%s", []byte{key})
	}
}

// FinishRescue ends the agent of a ramdisk that has those kernel arguments, and leaves the rest running.
func (m *Machine) FinishRescue(arguments string) error {
	if err := m.CallBack(); err != nil {
		return err
	}
	m.Running, m.RescueArguments = Rescue, arguments
	m.save()
	m.print("\nThe rescue system is up\n%s# ", m.Running)
	return m.startCables(Rescue)
}
