"""The one home of HTML: the animation, the plots and the templates."""
