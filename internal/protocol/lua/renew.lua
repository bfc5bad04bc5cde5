-- Renews a live holder's lease. It names only keys that exist, and so works while their slot migrates.
return renew(load(token))
