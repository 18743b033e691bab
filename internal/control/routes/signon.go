package routes

import "time"

// The steps of single sign-on. Like the console's files they need no token, and
// are not in the table: only the console and `metalbus login` use them. Each takes
// a SignOnCall by POST, and gives a SignOnAnswer.
const (
	// SignOnPath is read with GET, and says only whether there is a provider.
	SignOnPath = "/sign-on/"

	// SignOnBrowser takes Redirect, and gives URL, State and Verifier.
	SignOnBrowser = "browser"
	// SignOnCode takes Redirect, Code and Verifier, and gives Token.
	SignOnCode = "code"
	// SignOnEnd takes the console's Token. Or it takes the User of a command line, with
	// its signature of the text SignOnEnd as Code, in base64.
	SignOnEnd = "end"

	// SignOnDevice gives URL, UserCode, Code, Interval and Expires.
	SignOnDevice = "device"
	// SignOnPoll takes Code and User, and gives Wait or Login.
	SignOnPoll = "poll"
	// SignOnRenew takes Token, which is a refresh token, and User. It gives Login.
	SignOnRenew = "renew"
)

// SignOnCall is what a step is given.
type SignOnCall struct {
	Redirect string `json:"redirect,omitempty"`
	Code     string `json:"code,omitempty"`
	Verifier string `json:"verifier,omitempty"`
	Token    string `json:"token,omitempty"`
	// User is the public key of a NATS user.
	User string `json:"user,omitempty"`
	// Tenant is the person's choice, if they have made one.
	Tenant string `json:"tenant,omitempty"`
}

// SignOnAnswer is what a step gives.
type SignOnAnswer struct {
	Enabled bool `json:"enabled,omitempty"`
	// URL is the provider's page, for the person to open.
	URL      string `json:"url,omitempty"`
	State    string `json:"state,omitempty"`
	Verifier string `json:"verifier,omitempty"`
	UserCode string `json:"userCode,omitempty"`
	Code     string `json:"code,omitempty"`
	// Interval is the seconds between polls, and Expires the end of Code.
	Interval int64     `json:"interval,omitempty"`
	Expires  time.Time `json:"expires,omitzero"`
	// Wait is true while the person has not answered. Slower asks for a longer interval.
	Wait   bool `json:"wait,omitempty"`
	Slower bool `json:"slower,omitempty"`
	// Tenants comes in place of Token or Login when the person has to choose one.
	Tenants []string     `json:"tenants,omitempty"`
	Token   string       `json:"token,omitempty"`
	Login   *SignOnLogin `json:"login,omitempty"`
}

// SignOnLogin is all that a context file and its credentials are made from.
type SignOnLogin struct {
	Person string `json:"person"`
	Tenant string `json:"tenant"`
	Member string `json:"member"`
	Role   string `json:"role"`
	// URL is that of NATS, and CA the PEM certificates that verify it.
	URL string `json:"url"`
	CA  string `json:"ca,omitempty"`
	JWT string `json:"jwt"`
	// RefreshToken, if the provider gave one, renews JWT until Ends.
	RefreshToken string    `json:"refreshToken,omitempty"`
	Ends         time.Time `json:"ends"`
}
