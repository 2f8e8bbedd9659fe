"""What a competent user would write instead. None of these imports featurebank."""
