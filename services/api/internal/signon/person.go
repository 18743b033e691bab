package signon

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/metalbus/metalbus/events"
)

// person is whom the provider vouches for.
type person struct {
	subject, email string
	verified       bool
	groups         []string
	refreshToken   string
}

// String names the person in the audit trail and in the list of logins, on one
// short line. An address that is not verified is only the person's own claim.
func (p person) String() string {
	name := "subject " + p.subject
	if p.verified {
		name = p.email
	}
	quoted := strconv.QuoteToASCII(name)
	return fmt.Sprintf("%.85s", quoted[1:len(quoted)-1])
}

type expectation struct {
	nonce string
	// renewal is true for the answer to a refresh token, which need have no ID token.
	renewal bool
}

// identify reads the person from the ID token, and asks the provider for what that leaves out.
func (p *provider) identify(ctx context.Context, tokens *oauth2.Token, expected expectation) (person, error) {
	found, who, claims := p.found.Load(), person{refreshToken: tokens.RefreshToken}, map[string]any{}
	if raw, _ := tokens.Extra("id_token").(string); raw != "" || !expected.renewal {
		id, err := found.Verifier(&oidc.Config{ClientID: p.ClientID}).Verify(ctx, raw)
		if err == nil {
			err = id.Claims(&claims)
		}
		switch party, _ := claims["azp"].(string); {
		case err != nil:
		case party != "" && party != p.ClientID:
			err = errors.New("it was issued to another client")
		case expected.nonce != "" && id.Nonce != expected.nonce:
			err = errors.New("it is from another sign-in")
		}
		if err != nil {
			return who, refusal(events.CodeUnauthorized, "the identity provider's ID token is not valid: %.200s", err)
		}
		who.subject = id.Subject
		who.read(claims, p.GroupsClaim)
	}
	if (who.email == "" || claims[p.GroupsClaim] == nil) && found.UserInfoEndpoint() != "" {
		info, err := found.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
		var more map[string]any
		switch {
		case err != nil || info.Claims(&more) != nil:
			// The error may repeat the access token.
			return who, providerError{errors.New("its userinfo endpoint gives no answer that can be read")}
		case who.subject != "" && who.subject != info.Subject:
			return who, providerError{errors.New("its userinfo is about another person than its ID token")}
		}
		who.subject = info.Subject
		who.read(more, p.GroupsClaim)
	}
	if who.subject == "" {
		return who, providerError{errors.New("it does not say who has signed in")}
	}
	return who, nil
}

// read fills in what is still missing. An address and its verification come from one source.
func (p *person) read(claims map[string]any, groupsClaim string) {
	if email, _ := claims["email"].(string); email != "" && !p.verified {
		// Some providers write the flag as text.
		p.email, p.verified = email, claims["email_verified"] == true || claims["email_verified"] == "true"
	}
	if p.groups != nil {
		return
	}
	groups, isList := claims[groupsClaim].([]any)
	if !isList {
		groups = []any{claims[groupsClaim]}
	}
	for _, group := range groups {
		if name, _ := group.(string); name != "" {
			p.groups = append(p.groups, name)
		}
	}
}

// lowerASCII leaves other letters alone: Unicode's rules would take an address
// with the Kelvin sign for somebody else's with a k.
func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, text)
}
