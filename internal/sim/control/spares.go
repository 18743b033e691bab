package control

// The calls for servers that are yet to be enrolled.
const (
	Spreadsheet Call[None, string]   = Prefix + "spreadsheet"
	SetPassword Call[Password, None] = Prefix + "password"
	PressPower  Call[string, None]   = Prefix + "press-power"
)

// Password is the new one of a host's BMC.
type Password struct {
	Host     string `json:"host"`
	Password string `json:"password"`
}
