package site

// SSHKey is a public key whose private half nobody has.
const (
	SSHKey            = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOcXIP9oKZhOi/x/Jy+OFKbQMSaSaKKYlfNZPvAQXq9U"
	SSHKeyFingerprint = "uC0iKxNN0oasaFcvn896M5RnPtjGMgBvD/BcpbYJml0"
)
