package events

// In the functions below, kind is a kind's token. For a subscription, any
// argument may be "*".

// RequestSubject is where a tenant publishes requests.
func RequestSubject(tenant, kind, name string) string {
	return "metalbus.requests." + tenant + "." + kind + "." + name
}

// OperatorSubject is where the operator and the services publish requests on
// a tenant's behalf. Tenants cannot reach it. Only here may a request force a
// deletion or set metadata.owner.
func OperatorSubject(tenant, kind, name string) string {
	return "metalbus.operator." + tenant + "." + kind + "." + name
}

// StatusSubject carries a resource's live events.
func StatusSubject(tenant, kind, name string) string {
	return "metalbus.status." + tenant + "." + kind + "." + name
}

// OutcomeSubject carries a request's outcome. key is an OutcomeKey.
func OutcomeSubject(tenant, key string) string { return StatusSubject(tenant, "request", key) }

// QuerySubject is where a tenant asks a query.
func QuerySubject(tenant string, query Query) string {
	return "metalbus.query." + tenant + "." + string(query)
}
