package config

// NATS configures the connection and the streams.
type NATS struct {
	// Replicas is the number of copies of each stream.
	Replicas int `json:"replicas,omitempty"`
}

func defaultNATS() NATS {
	return NATS{}
}
