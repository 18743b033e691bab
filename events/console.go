package events

// The queries about an instance's serial console. Each takes Name.
const (
	// QueryConsoleLog gives the kept output, as Console.Output.
	QueryConsoleLog Query = "console-log"
	// QueryConsole opens a session if Console names none. With a session it waits
	// a few seconds for output after Console.Offset, or with Close ends it.
	QueryConsole Query = "console"
	// QueryConsoleInput types Console.Input in a session.
	QueryConsoleInput Query = "console-input"
)

// MaxConsoleInput is the most bytes that one call types.
const MaxConsoleInput = 1024

// ConsoleCall is what is asked of a serial console.
type ConsoleCall struct {
	// Session is from the answer that opened it. One that is not used for 30 seconds ends.
	Session string `json:"session,omitempty"`
	// Offset is that of the last answer.
	Offset int64 `json:"offset,omitempty"`
	// Close ends the session.
	Close bool `json:"close,omitempty"`
	// Input is the text to type. Enter is "\r".
	Input string `json:"input,omitempty"`
	// Sequence, if it rises with each Input, keeps a repeated call from typing twice.
	Sequence int64 `json:"sequence,omitempty"`
}

// Console is an answer about a serial console.
type Console struct {
	Session string `json:"session,omitempty"`
	// Output is in base64. It is what the host printed, control characters included.
	Output []byte `json:"output,omitempty"`
	// Offset is where Output ends, in all that the instance has printed.
	Offset int64 `json:"offset,omitempty"`
	// Offline says why the console is not connected just now. The session goes
	// on, and what is typed meanwhile is dropped.
	Offline string `json:"offline,omitempty"`
}
