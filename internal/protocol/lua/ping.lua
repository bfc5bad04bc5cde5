-- Touches no key, and answers with the time.
return {'pong', now}
