// Package quotad holds the command that generates gen/quotadv1 from proto/. The client is in package billing.
package quotad

//go:generate buf generate
