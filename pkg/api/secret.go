package api

// Secret holds text that instances refer to, such as user data. It can be
// written, and is never read back.
type Secret struct {
	Header
	Spec   SecretSpec `json:"spec"`
	Status Status     `json:"status,omitzero"`
}

// Common implements Object.
func (s *Secret) Common() *Status { return &s.Status }

// SecretSpec lists a secret's keys. After an update it has those of Data and
// those of DataDigests, and no others.
type SecretSpec struct {
	// Data is the text of each key. It appears only in requests.
	Data map[string]string `json:"data,omitempty"`
	// DataDigests stand for the stored text, in events and requests.
	DataDigests map[string]string `json:"dataDigests,omitempty"`
}

// SecretKeyRef names one key of a Secret of the same tenant.
type SecretKeyRef struct {
	// Name is the Secret's.
	Name string `json:"name"`
	// Key is one of the keys of its data.
	Key string `json:"key"`
}
