package control

// SetPart makes a part fail, takes it out or puts it back.
const SetPart Call[Part, None] = Prefix + "part"

// Part is one of hardware.Parts, and its new state.
type Part struct {
	Host  string `json:"host"`
	Part  string `json:"part"`
	State string `json:"state"`
}
