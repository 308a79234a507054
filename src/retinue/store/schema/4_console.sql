-- Browsers that are signed in to the console, and links that will sign one in.
CREATE TABLE sign_ins (
    digest BLOB PRIMARY KEY,
    sealed_key BLOB NOT NULL,
    expires_at REAL NOT NULL
);
